// The two symbols of libonnxruntime. All else is reached through the table.

#include "ortolan/error.h"
#include "table.h"

namespace ortolan::library {
namespace {

// Bindings refuse a library that seems older than they are. This is the release that the Python package stands in for.
constexpr const char* kVersion = "1.32.0";

void available_providers(char**& names, int& count) {
  static char cpu[] = "CPUExecutionProvider";
  names = new char*[1]{cpu};
  count = 1;
}

const OrtApi& build_api() {
  Table table;
  for (const auto define : {define_allocators, define_bindings, define_containers, define_environments, define_metadata,
                            define_pairs, define_runs, define_session_options, define_sessions, define_status,
                            define_strings, define_tensors, define_types}) {
    define(table);
  }
  table.define<&OrtApi::GetBuildInfoString>([] { return +"Ortolan " ORTOLAN_RELEASE; });
  table.define<&OrtApi::GetAvailableProviders>(available_providers);
  table.define<&OrtApi::ReleaseAvailableProviders>([](char** names, int) { delete[] names; });
  return table.api();
}

/// One table serves every version.
const OrtApi* get_api(uint32_t version) noexcept {
  static const OrtApi& api = build_api();
  return version == 0 ? nullptr : &api;
}

constexpr OrtApiBase kBase = {get_api, []() noexcept { return kVersion; }};

}  // namespace
}  // namespace ortolan::library

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

ORTOLAN_API const OrtApiBase* OrtGetApiBase() noexcept { return &ortolan::library::kBase; }

ORTOLAN_API OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions* options, int) noexcept {
  const OrtApi* api = ortolan::library::get_api(ORT_API_VERSION);
  return api->SessionOptionsAppendExecutionProvider(options, "CPU", nullptr, nullptr, 0);
}
}
// NOLINTEND(readability-identifier-naming)
