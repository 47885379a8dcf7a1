#pragma once

#include <array>

#include "compute/low_bit/block_weights.h"

// The vector routines that block_gemm.cpp schedules.
namespace ortolan::impl::compute {

/// One panel of weights, with its zero points as floats.
struct BlockPanel {
  const BlockWeights* weights;
  const uint32_t* codes;
  /// [blocks, 16].
  Panels scales;
  const float* zero_points;
  /// 16, or 0 if all blocks have the same zero points.
  int64_t zero_point_stride;
};

/// The floats that `open_panel` needs.
inline int64_t panel_room(const BlockWeights& weights) { return weights.blocks() * kPanelColumns; }

BlockPanel open_panel(const BlockWeights& weights, int64_t panel, float* room);

/// Writes `count` rows of the panel as floats, from row `first` on.
void dequantize_panel(const BlockPanel& panel, int64_t first, int64_t count, float* to);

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
