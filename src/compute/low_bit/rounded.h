#pragma once

#include <array>

#include "compute/low_bit/panel.h"

// Products of low-bit weights with activations that are rounded to bytes.
namespace ortolan::impl::compute {

inline constexpr int64_t kLargestGroup = 32;

/// Neighbouring activations that were rounded to signed bytes with one scale.
struct RoundedGroup {
  float scale;
  /// Of the bytes.
  float sum;
};

/// Contiguous rows of `group_count` groups each. The bytes are in the order in which the weights' codes are unpacked.
struct RoundedRows {
  /// 16 or 32, and no more than a block.
  int64_t group_size;
  int64_t group_count;
  int8_t* bytes;
  RoundedGroup* groups;

  RoundedRows from(int64_t row) const {
    return {group_size, group_count, bytes + (row * group_count * group_size), groups + (row * group_count)};
  }
};

/// Fills the first row of `to`. A NaN makes its group's scale NaN.
void round_row(const float* row, const BlockWeights& weights, const RoundedRows& to);

/// Writes all 16 columns of `c = a * panel + bias`. `bias` may be null.
void multiply_rounded(const RoundedRows& a, int64_t rows, const BlockPanel& panel, const float* bias, float* c,
                      int64_t c_row_stride);

/// The same for one row of the largest groups and two panels, whose columns lie `distance` apart.
void multiply_rounded_pair(const RoundedRows& a, const std::array<BlockPanel, 2>& panels, const float* bias, float* c,
                           int64_t distance);

}  // namespace ortolan::impl::compute
