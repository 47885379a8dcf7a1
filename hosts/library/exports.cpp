// The two symbols of libonnxruntime. All else is reached through the table.

#include "ortolan/c_api.h"

// NOLINTBEGIN(readability-identifier-naming)

// On Windows, the first declaration is the one that exports.
extern "C" ORTOLAN_C_API const struct OrtApiBase* OrtGetApiBase() noexcept;

#include "api_base.h"

extern "C" {

ORTOLAN_C_API const OrtApiBase* OrtGetApiBase() noexcept { return &ortolan::library::api_base(); }

ORTOLAN_C_API OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions* options, int) noexcept {
  const OrtApi* api = ortolan::library::api_base().GetApi(ORT_API_VERSION);
  return api->SessionOptionsAppendExecutionProvider(options, "CPU", nullptr, nullptr, 0);
}
}
// NOLINTEND(readability-identifier-naming)
