#include "api_base.h"

#include "table.h"

namespace ortolan::library {
namespace {

// Bindings refuse a library that seems older than they are. This is the release that the Python package stands in for.
constexpr const char* kVersion = "1.32.0";

const OrtApi& build_api() {
  Table table;
  for (const auto define : {define_allocators,      define_attributes,      define_bindings,
                            define_containers,      define_custom_domains,  define_custom_libraries,
                            define_devices,         define_editor,          define_environments,
                            define_initializers,    define_kernel_contexts, define_kernel_infos,
                            define_metadata,        define_pairs,           define_runs,
                            define_session_options, define_sessions,        define_status,
                            define_strings,         define_tensors,         define_types}) {
    define(table);
  }
  table.define<&OrtApi::GetBuildInfoString>([] { return +"Ortolan " ORTOLAN_RELEASE; });
  return table.api();
}

/// One table serves every version.
const OrtApi* get_api(uint32_t version) noexcept {
  static const OrtApi& api = build_api();
  return version == 0 ? nullptr : &api;
}

constexpr OrtApiBase kBase = {get_api, []() noexcept { return kVersion; }};

}  // namespace

const OrtApiBase& api_base() { return kBase; }

}  // namespace ortolan::library
