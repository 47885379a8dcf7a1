// The two symbols of libonnxruntime. All else is reached through the table.

#include "api_base.h"
#include "ortolan/error.h"

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

ORTOLAN_API const OrtApiBase* OrtGetApiBase() noexcept { return &ortolan::library::api_base(); }

ORTOLAN_API OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions* options, int) noexcept {
  const OrtApi* api = ortolan::library::api_base().GetApi(ORT_API_VERSION);
  return api->SessionOptionsAppendExecutionProvider(options, "CPU", nullptr, nullptr, 0);
}
}
// NOLINTEND(readability-identifier-naming)
