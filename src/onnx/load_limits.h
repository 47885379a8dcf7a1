#pragma once

#include "base/checked.h"

namespace ortolan::impl::onnx {

// These keep a small file from taking the whole stack or all of the memory.

/// Of subgraphs and function calls together, and of types.
inline constexpr int kMaxNesting = 64;
/// The nodes, inputs, outputs and attributes that inlining a model's functions may make.
inline constexpr size_t kMaxInlinedParts = 1'000'000;
/// Long names and lists count as further parts.
inline constexpr size_t kBytesPerPart = 256;
/// Of all of a model's sparse tensors, once they are dense.
inline constexpr int64_t kMaxSparseBytes = int64_t{1} << 29;

}  // namespace ortolan::impl::onnx
