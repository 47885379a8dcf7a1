// How every float32 micro-kernel starts and ends a tile. Include after <hwy/highway.h>.
#if defined(ORTOLAN_COMPUTE_MATRIX_OUTPUT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOLAN_COMPUTE_MATRIX_OUTPUT_INL_H
#undef ORTOLAN_COMPUTE_MATRIX_OUTPUT_INL_H
#else
#define ORTOLAN_COMPUTE_MATRIX_OUTPUT_INL_H
#endif

#include <hwy/highway.h>

#include <utility>

#include "compute/float_mode.h"
#include "compute/matrix/epilogue.h"
#include "compute/matrix/float/tile-inl.h"
#include "compute/vector_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {

/// For what a tile touches at its end, when there is no arithmetic left to hide a miss behind.
template <int Rows, int64_t Width>
HWY_INLINE void fetch_rows(const float* row, int64_t stride) {
  ORTOLAN_UNROLL
  for (int i = 0; i < Rows; ++i, row += stride) {
    ORTOLAN_UNROLL
    for (int64_t column = 0; column < Width; column += kPanelColumns) __builtin_prefetch(row + column);
  }
}

inline HWY_NOINLINE void copy_rows(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows,
                                   int64_t columns) {
  for (int64_t row = 0; row < rows; ++row, from += from_stride, to += to_stride) {
    for_each_vector(hn::ScalableTag<float>(), 0, columns, [=](auto at) HWY_ATTR { at.store(at.load(from), to); });
  }
}

template <class Vector>
HWY_INLINE Vector clipped(Vector sum, float low, float high) {
  return at_most(at_least(sum, splat<Vector>(low)), splat<Vector>(high));
}

/// Adds the addend to sums that have been stored, and clips them, with denormals kept.
inline HWY_NOINLINE void finish_rows(TileOutput output, int64_t rows, int64_t columns) {
  const KeepDenormals keep;
  for (; rows > 0; --rows, output.c += output.row_stride, output.addend += output.addend_row_stride) {
    for_each_vector(hn::ScalableTag<float>(), 0, columns, [&](auto at) HWY_ATTR {
      const auto sum = hn::Add(at.load(output.c), at.load(output.addend));
      at.store(output.clips ? clipped(sum, output.low, output.high) : sum, output.c);
    });
  }
}

/// Computes the tile of `output` at this row and column, whose products `accumulate(tile)` adds. Only `columns` of it
/// are written, which may end anywhere in its last panel.
template <int Rows, int Vectors, class Accumulate>
HWY_INLINE void compute_tile(const TileOutput& output, int64_t row, int64_t column, int64_t columns,
                             const Accumulate& accumulate) {
  constexpr int64_t kWidth = int64_t{Vectors} * kTileLanes;
  constexpr bool kHasMaskedStores = kTileLanes == kPanelColumns;
  // A tile that sticks out past the last column passes through these.
  float edge[Rows * kWidth];
  float edge_bias[kWidth];
  const bool is_whole = columns >= kWidth;
  float* const c = output.c + row * output.row_stride + column;
  const float* const addend =
      output.addend != nullptr ? output.addend + row * output.addend_row_stride + column : nullptr;
  fetch_rows<Rows, kWidth>(c, output.row_stride);
  if (addend != nullptr) fetch_rows<Rows, kWidth>(addend, output.addend_row_stride);
  const float* bias = output.bias != nullptr ? output.bias + column : nullptr;
  if (bias != nullptr) fetch_rows<1, kWidth>(bias, 0);
  if (bias != nullptr && !is_whole) copy_rows(std::exchange(bias, edge_bias), 0, edge_bias, 0, 1, columns);

  Tile<Rows, Vectors> tile;
  if (output.accumulates) {
    if (!is_whole) copy_rows(c, output.row_stride, edge, kWidth, Rows, columns);
    tile.load(is_whole ? c : edge, is_whole ? output.row_stride : kWidth);
  } else {
    tile.clear();
  }
  accumulate(tile);

  if (bias != nullptr) tile.add(bias, 0);
  const bool finishes_later = addend != nullptr && (!is_whole || tile.has_tiny_sum());
  if (addend != nullptr && !finishes_later) tile.add(addend, output.addend_row_stride);
  if (output.clips && !finishes_later) {
    tile.for_each([low = output.low, high = output.high](auto& sum, int64_t, int64_t)
                      HWY_ATTR { sum = clipped(sum, low, high); });
  }
  if (kHasMaskedStores && !is_whole) {
    tile.for_each([=, stride = output.row_stride](auto sum, int64_t i, int64_t lane) HWY_ATTR {
      const int64_t count = lane + kTileLanes < kWidth ? kTileLanes : columns - lane;
      store_first(sum, hn::ScalableTag<float>(), c + i * stride + lane, count);
    });
  } else {
    tile.store(is_whole ? c : edge, is_whole ? output.row_stride : kWidth);
    if (!is_whole) copy_rows(edge, kWidth, c, output.row_stride, Rows, columns);
  }
  if (HWY_UNLIKELY(finishes_later)) finish_rows(output.from(row, column), Rows, HWY_MIN(columns, kWidth));
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
