#pragma once

#include <span>

#include "base/checked.h"
#include "compute/image/window.h"

namespace ortolan::impl::compute {

inline constexpr int kMostWinogradPoints = 12;

/// Applies a small matrix across runs of floats: `to[i][x]` is the sum over `j` of `matrix[i][j] * from[j][x]`.
struct Sweep {
  /// Run `j` starts at `from + j * from_stride`; or at `rows[j]` if there are such.
  const float* from = nullptr;
  int64_t from_stride = 0;
  const float* const* rows = nullptr;
  float* to;
  int64_t to_stride;
  int64_t length;
  /// It is done this many times, with the runs moved on by these steps.
  int64_t repeats = 1;
  int64_t from_step = 0;
  int64_t to_step = 0;
};

/// The products at one row of the points of a square transform, for a few tiles and one vector of columns.
struct FewTileProduct {
  static constexpr int64_t kTiles = 4;

  int64_t row_point;
  int64_t depth;
  /// [taps, depth] of one panel, as they are packed.
  const float* weights;
  int64_t tap_stride;
  /// [points, tiles, depth].
  const float* inputs;
  int64_t input_point_stride, input_tile_stride;
  /// [points, tiles, columns].
  float* sums;
  int64_t sum_point_stride, sum_tile_stride;
  /// Whether the sums go on from what they hold.
  bool accumulates;
  /// Added last at `kUnitPoint`, unless it is null.
  const float* bias;
  /// Two taps of other weights, which are fetched meanwhile.
  const float* upcoming;
};

/// The Toom-Cook algorithm F(outputs, taps) along one axis: a polynomial product that is evaluated at a few points,
/// multiplied there and interpolated, and so takes one multiplication for each point instead of `outputs * taps`.
/// Winograd's convolution of images is the same along two axes.
///
/// With a stride of 2, the even taps meet only even inputs, and the odd taps odd ones. Each such *phase* is a
/// convolution without a stride, and has points of its own.
struct WinogradTransform {
  /// Adding to the product at this point adds the same to every output.
  static constexpr int kUnitPoint = 1;

  int64_t outputs;
  int64_t taps;
  int64_t stride;
  int64_t points;
  /// From `points` inputs to their values at the points.
  void (*transform_input)(const Sweep&);
  /// From the products at the points to `outputs` outputs.
  void (*transform_output)(const Sweep&);
  /// From `taps` weights to their values at the points; a whole number of vectors, done once. A square kernel has its
  /// rows one after another, and is first evaluated at `row_point` down its columns; for any other that is 0.
  void (*transform_weights)(const Sweep&, int64_t row_point);
  /// Gives the bits of `transform_weights` and a product, and keeps the transformed weights in registers. Null where
  /// there are too few of those.
  void (*multiply_few_tiles)(const FewTileProduct&);
};

/// With a dilation of `d`, every `d`th pixel forms an ordinary convolution. So an axis divides into "spans" of
/// `d * outputs` pixels, each of `d` interleaved tiles.
inline int64_t spans_along(const WindowAxis& axis, const WinogradTransform& transform) {
  return ceil_div(axis.output, transform.outputs * axis.dilation);
}

/// Those of the current target.
std::span<const WinogradTransform> winograd_transforms();

}  // namespace ortolan::impl::compute
