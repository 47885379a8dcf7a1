#pragma once

#include <span>
#include <vector>

#include "memory/buffer.h"
#include "parallel/threads.h"

namespace ortolan::impl::cpu {

/// Gives each row of a matrix its dot products with fixed rows of weights, plus a bias.
class AffineMap {
 public:
  AffineMap() = default;
  /// `weights` is [outputs, inputs], and `bias` has an entry for each output.
  AffineMap(std::span<const float> weights, std::span<const float> bias);

  int64_t inputs() const { return inputs_; }
  int64_t outputs() const { return std::ssize(bias_); }
  /// The work in one row, for `parallel_for`.
  int64_t row_cost() const;

  /// From contiguous [count, inputs] to contiguous [count, outputs].
  void apply(const float* rows, int64_t count, float* results, const Threads& threads) const;

 private:
  int64_t inputs_ = 0;
  // Several outputs take the GEMM, and a single one a plain dot product.
  Buffer packed_weights_;
  std::vector<float> single_weights_;
  std::vector<float> bias_;
};

}  // namespace ortolan::impl::cpu
