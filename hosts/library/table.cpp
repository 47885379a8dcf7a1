// The tables as they are before any entry is defined: each one fails with its own name.

#include "table.h"

#include <onnxruntime_entries.h>

#include <array>

namespace ortolan::library {
namespace {

#define ORTOLAN_NAME(entry) #entry,
constexpr std::array kNames = {ORTOLAN_ENTRIES_OF_OrtApi(ORTOLAN_NAME)};
static_assert(kNames.size() * sizeof(void*) == sizeof(OrtApi),
              "generate.cmake misreads these headers. Use those of ONNX Runtime 1.24, or set ORTOLAN_HOSTS=OFF.");

const char* advice_for(std::string_view entry) {
  constexpr std::pair<std::string_view, const char*> kAdvice[] = {
      {"Provider", "It runs on the CPU alone: choose no other execution provider."},
      {"OrtCustomOps", "It has no extensions built in: pass their library to RegisterCustomOpsLibrary_V2."},
      {"Lora", "It has no adapters: feed the adapter's weights as inputs."},
      {"Sparse", "Its tensors are dense: pass a dense one."},
      {"Thread", "It starts its own threads: leave this call out."},
  };
  for (const auto& [subject, advice] : kAdvice) {
    if (entry.find(subject) != std::string_view::npos) return advice;
  }
  return "It loads and runs models: leave this call out, or use ONNX Runtime for this program.";
}

template <class Result>
[[gnu::noinline]] Result refuse(const char* entry) noexcept {
  // What cannot be created needs no release, and wrappers release null pointers.
  if (std::is_void_v<Result> && std::string_view(entry).starts_with("Release")) return Result();
  try {
    fail(ORT_NOT_IMPLEMENTED, "Ortolan's libonnxruntime lacks this function. ", advice_for(entry));
  } catch (...) {
    if constexpr (std::is_same_v<Result, OrtStatus*>) return current_status(entry);
    print_current_status(entry);
  }
  return Result();
}

template <const char* Name, class Result, class... Arguments>
Result refusal(Arguments...) noexcept {
  return refuse<Result>(Name);
}

template <const char* Name, class Result, class... Arguments>
constexpr auto refusal_like(Result (*)(Arguments...)) {
  return refusal<Name, Result, Arguments...>;
}

[[gnu::noinline]] OrtStatus* refuse_newer(size_t index) noexcept {
  try {
    fail(ORT_NOT_IMPLEMENTED, "the program called the function ", index + 1, " places past the end of a table of API ",
         ORT_API_VERSION, ", which Ortolan's libonnxruntime lacks. Leave this call out, or use ONNX Runtime.");
  } catch (...) {
    return current_status("A newer entry");
  }
}

template <size_t Index>
OrtStatus* newer_entry() {
  return refuse_newer(Index);
}

template <size_t... Indices>
constexpr auto newer_entries(std::index_sequence<Indices...>) {
  return std::array{&newer_entry<Indices>...};
}

constexpr auto kNewerEntries = newer_entries(std::make_index_sequence<192>());

/// Tables only grow. A program built for a later release finds entries past the end, and seldom calls them.
template <class Api>
struct Padded {
  Api api;
  decltype(kNewerEntries) newer = kNewerEntries;
};

template <class Api>
Api& padded_table() {
  static Padded<Api> padded{};
  return padded.api;
}

#define ORTOLAN_REFUSE(entry)                               \
  {                                                         \
    static constexpr char kName[] = #entry;                 \
    table.entry = refusal_like<kName>(table.entry);         \
    names_[static_cast<const void*>(&table.entry)] = kName; \
  }
#define ORTOLAN_REFUSE_ALL(Api, given)       \
  {                                          \
    auto& table = given;                     \
    ORTOLAN_ENTRIES_OF_##Api(ORTOLAN_REFUSE) \
  }

}  // namespace

Table::Table()
    : tables_(padded_table<OrtApi>(), later_entries(padded_table<OrtApi>()), padded_table<OrtModelEditorApi>()) {
  ORTOLAN_REFUSE_ALL(OrtApi, api())
  ORTOLAN_REFUSE_ALL(LaterApi, later_entries(api()))
  ORTOLAN_REFUSE_ALL(OrtCompileApi, padded_table<OrtCompileApi>())
  ORTOLAN_REFUSE_ALL(OrtEpApi, padded_table<OrtEpApi>())
  ORTOLAN_REFUSE_ALL(OrtInteropApi, padded_table<OrtInteropApi>())
  ORTOLAN_REFUSE_ALL(OrtModelEditorApi, padded_table<OrtModelEditorApi>())

  // Bindings read these tables when they start, and expect them to be there.
  api().GetCompileApi = []() noexcept -> const OrtCompileApi* { return &padded_table<OrtCompileApi>(); };
  api().GetEpApi = []() noexcept -> const OrtEpApi* { return &padded_table<OrtEpApi>(); };
  api().GetInteropApi = []() noexcept -> const OrtInteropApi* { return &padded_table<OrtInteropApi>(); };
  api().GetModelEditorApi = []() noexcept -> const OrtModelEditorApi* { return &padded_table<OrtModelEditorApi>(); };
  // A build of ONNX Runtime may lack these, so programs test them for null.
  api().GetTrainingApi = [](uint32_t) noexcept -> const OrtTrainingApi* { return nullptr; };
  entry(&LaterApi::GetExperimentalFunction) = [](const char*) -> const void* { return nullptr; };
  entry(&LaterApi::GetModelPackageApi) = []() -> const void* { return nullptr; };
}

void detail::fail_for_null_argument(size_t index) { fail_for_null(concatenate("argument ", index + 1).c_str()); }

}  // namespace ortolan::library
