#pragma once

#include <span>

#include "compute/matrix/low_bit/block_weights.h"

// Low-bit weights as floats, a panel at a time.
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
inline int64_t zero_point_floats(const BlockWeights& weights) { return weights.blocks() * kPanelColumns; }

BlockPanel open_panel(const BlockWeights& weights, int64_t panel, float* buffer);

/// Writes `count` rows of the panel as floats, from row `first` on.
void dequantize_panel(const BlockPanel& panel, int64_t first, int64_t count, float* to);

/// Up to this many rows would not repay the storing of dequantized weights.
inline constexpr int64_t kFewDequantizingRows = 4;
/// A single row needs this many sums in flight, even with the widest vectors.
inline constexpr int64_t kDequantizingColumns = 4 * kPanelColumns;
inline constexpr int64_t kPairColumns = 2 * kPanelColumns;

/// The micro-kernel of `DequantizingKernel`.
void multiply_dequantizing(const float* a, int64_t a_row_stride, int64_t rows, std::span<const BlockPanel> panels,
                           float* c);

}  // namespace ortolan::impl::compute
