#pragma once

#include <onnxruntime_c_api.h>

namespace ortolan::library {

/// What `OrtApi` has gained from API 25 to API 32, in order. The headers that the build needs end before it.
// NOLINTBEGIN(readability-identifier-naming)
struct LaterApi {
  OrtStatus* (*RunOptionsEnableProfiling)(OrtRunOptions*, const char* prefix);
  OrtStatus* (*RunOptionsDisableProfiling)(OrtRunOptions*);
  OrtStatus* (*KernelInfoGetAttributeArray_string)(const OrtKernelInfo*, const char* name, OrtAllocator*, char***,
                                                   size_t*);
  OrtStatus* (*SetPerSessionThreadPoolCallbacks)(OrtEnv*, const void* callbacks);
  OrtStatus* (*GetMemPatternEnabled)(const OrtSessionOptions*, int*);
  OrtStatus* (*GetSessionExecutionMode)(const OrtSessionOptions*, ExecutionMode*);
  OrtStatus* (*SessionReleaseCapturedGraph)(OrtSession*, int annotation);
  const void* (*GetExperimentalFunction)(const char* name);
  OrtStatus* (*KernelContext_GetSyncStream)(const OrtKernelContext*, OrtSyncStream**);
  OrtStatus* (*SessionOptionsSetWeightlessSourceModelBuffer)(OrtSessionOptions*, const void* model, size_t size);
  OrtStatus* (*KernelContext_GetPreallocatedOutput)(const OrtKernelContext*, size_t index, OrtValue**);
  OrtStatus* (*SessionOptionsSetEpContextDataReadFunc)(OrtSessionOptions*, const void* function, void* state);
  const void* (*GetModelPackageApi)();
  OrtStatus* (*EpDevice_GetMemoryCapacity)(const OrtEpDevice*, OrtDeviceMemoryType, size_t*, size_t*);
};
// NOLINTEND(readability-identifier-naming)

// clang-format off
#define ORTOLAN_ENTRIES_OF_LaterApi(ENTRY)                                                                          \
  ENTRY(RunOptionsEnableProfiling) ENTRY(RunOptionsDisableProfiling) ENTRY(KernelInfoGetAttributeArray_string)      \
  ENTRY(SetPerSessionThreadPoolCallbacks) ENTRY(GetMemPatternEnabled) ENTRY(GetSessionExecutionMode)                \
  ENTRY(SessionReleaseCapturedGraph) ENTRY(GetExperimentalFunction) ENTRY(KernelContext_GetSyncStream)              \
  ENTRY(SessionOptionsSetWeightlessSourceModelBuffer) ENTRY(KernelContext_GetPreallocatedOutput)                    \
  ENTRY(SessionOptionsSetEpContextDataReadFunc) ENTRY(GetModelPackageApi) ENTRY(EpDevice_GetMemoryCapacity)
// clang-format on

/// Those entries of a table that is long enough. They follow the last one of API 24, whatever the headers.
inline LaterApi& later_entries(const OrtApi& api) {
  return *reinterpret_cast<LaterApi*>(&const_cast<OrtApi&>(api).GetTensorElementTypeAndShapeDataReference + 1);
}

}  // namespace ortolan::library
