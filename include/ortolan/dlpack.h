#pragma once

#include "ortolan/value.h"

// Defined by <dlpack/dlpack.h>, which these functions do not need.
struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace ortolan {

// A value on the memory of a tensor on the CPU, whose deleter runs when the last copy of the value is gone. If the call
// fails, the tensor remains the caller's. One that is marked read-only stays so: it is refused as a destination.
ORTOLAN_API Value from_dlpack(DLManagedTensorVersioned* tensor);
ORTOLAN_API Value from_dlpack(DLManagedTensor* tensor);

// A tensor on the value's memory, which shares in owning that if the value does. The caller calls its deleter.
ORTOLAN_API DLManagedTensorVersioned* to_dlpack(const Value& tensor);
/// In the form from before DLPack 1.0, which cannot hold a read-only tensor.
ORTOLAN_API DLManagedTensor* to_legacy_dlpack(const Value& tensor);

}  // namespace ortolan
