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
      {"CustomOp", "It does not run ONNX Runtime's custom operators: export the model with standard ones."},
      {"Initializer", "It takes weights from the model and the files beside it: save them there, or feed them."},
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
    fail(ORT_NOT_IMPLEMENTED, "the program called the function ", index + 1, " places past the end of API ",
         ORT_API_VERSION, ", which Ortolan's libonnxruntime was built for. Build it with newer headers for the name.");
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

#define ORTOLAN_REFUSE(entry)                   \
  {                                             \
    static constexpr char kName[] = #entry;     \
    api.entry = refusal_like<kName>(api.entry); \
  }
#define ORTOLAN_REFUSING_TABLE(Api)                      \
  []() -> Api& {                                         \
    static Padded<Api> padded{};                         \
    Api& api = padded.api;                               \
    ORTOLAN_ENTRIES_OF_##Api(ORTOLAN_REFUSE) return api; \
  }()

}  // namespace

Table::Table() : api_(ORTOLAN_REFUSING_TABLE(OrtApi)) {
  // Bindings read the further tables when they start, and expect only that of training to be absent.
  static const OrtCompileApi* const kCompile = &ORTOLAN_REFUSING_TABLE(OrtCompileApi);
  static const OrtEpApi* const kEp = &ORTOLAN_REFUSING_TABLE(OrtEpApi);
  static const OrtInteropApi* const kInterop = &ORTOLAN_REFUSING_TABLE(OrtInteropApi);
  static const OrtModelEditorApi* const kModelEditor = &ORTOLAN_REFUSING_TABLE(OrtModelEditorApi);
  api_.GetCompileApi = []() noexcept { return kCompile; };
  api_.GetEpApi = []() noexcept { return kEp; };
  api_.GetInteropApi = []() noexcept { return kInterop; };
  api_.GetModelEditorApi = []() noexcept { return kModelEditor; };
  api_.GetTrainingApi = [](uint32_t) noexcept -> const OrtTrainingApi* { return nullptr; };
}

const char* Table::name_at(const char* slot) const {
  return kNames[(slot - reinterpret_cast<const char*>(&api_)) / sizeof(void*)];
}

void detail::fail_for_null_argument(size_t index) { fail_for_null(concatenate("argument ", index + 1).c_str()); }

}  // namespace ortolan::library
