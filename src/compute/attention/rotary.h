#pragma once

#include <span>

#include "parallel/threads.h"
#include "tensor/tensor.h"

namespace ortolan::impl::compute {

/// Rotary position embedding: turns pairs of each head's leading elements through angles that depend on the token.
struct Rotation {
  /// Tables with a row of `row_stride` floats for each position.
  const float* cos = nullptr;
  const float* sin = nullptr;
  int64_t row_stride = 0;
  /// [batch, sequence]: each token's row in the tables.
  std::span<const int64_t> rows;
  int64_t pairs = 0;
  /// Whether element 2i goes with 2i + 1, and not i with i + `pairs`.
  bool interleaved = false;
};

/// `x` and `y` are float32 [batch, heads, sequence, size], and may be the same view. `x` has any strides; the last of
/// `y` is 1. Each product is rounded, as it is in the graph that spells this out.
void rotate(const Tensor& x, const Rotation& rotation, const Tensor& y, const Threads& threads);

}  // namespace ortolan::impl::compute
