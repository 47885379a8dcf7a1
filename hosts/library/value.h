#pragma once

#include "allocator.h"
#include "ortolan/value.h"

/// Its tensors are always contiguous, but may be unaligned.
struct OrtValue {
  ortolan::Value held;
  OrtMemoryInfo memory;
};

namespace ortolan::library {

/// Throws for a value of another kind.
const Value& tensor_of(const OrtValue& value);

/// Throws for the types that ONNX Runtime packs several to a byte, where Ortolan gives each element its own.
void check_whole_bytes(ElementType type);

/// Its elements come from `allocator`, which must outlive it.
Value allocate_tensor(OrtAllocator& allocator, ElementType type, List<int64_t> shape);
Value copy_of(const Value& tensor, OrtAllocator& allocator);

}  // namespace ortolan::library
