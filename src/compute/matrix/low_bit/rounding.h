#pragma once

#include <bit>

#include "compute/matrix/low_bit/panel.h"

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

/// How many groups make a block, as a power of two.
inline int block_shift_of(const RoundedRows& a, const BlockPanel& panel) {
  return std::countr_zero(static_cast<uint64_t>(panel.weights->block_size)) -
         std::countr_zero(static_cast<uint64_t>(a.group_size));
}

/// Fills the first row of `to`. A NaN makes its group's scale NaN.
void round_row(const float* row, const BlockWeights& weights, const RoundedRows& to);

}  // namespace ortolan::impl::compute
