#pragma once

#include "base/checked.h"
#include "base/error.h"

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
/// A .ort file may refer to one of its parts many times. Read out, it may be this many times its size, and this many
/// bytes more.
inline constexpr int64_t kMaxOrtGrowth = 16;
inline constexpr int64_t kSpareOrtBytes = int64_t{16} << 20;

inline void check_nesting(int depth, const char* what) {
  if (depth <= kMaxNesting) return;
  fail(ErrorCode::NotImplemented, "{} are nested more than {} deep, which is Ortolan's limit. Flatten them.", what,
       kMaxNesting);
}

}  // namespace ortolan::impl::onnx
