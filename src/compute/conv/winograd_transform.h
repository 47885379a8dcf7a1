#pragma once

#include <span>

#include "base/checked.h"

namespace ortolan::impl::compute {

inline constexpr int kMostWinogradPoints = 10;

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

/// The Toom-Cook algorithm F(outputs, taps) along one axis: a polynomial product that is evaluated at a few points,
/// multiplied there and interpolated, and so takes one multiplication for each point instead of `outputs * taps`.
/// Winograd's convolution of images is the same along two axes.
struct WinogradTransform {
  /// Adding to the product at this point adds the same to every output.
  static constexpr int kUnitPoint = 1;

  int64_t outputs;
  int64_t taps;
  int64_t points;
  /// From `points` inputs to their values at the points.
  void (*transform_input)(const Sweep&);
  /// From the products at the points to `outputs` outputs.
  void (*transform_output)(const Sweep&);
  /// From `taps` weights to their values at the points; a whole number of vectors, done once. If `row_point` is not
  /// negative the kernel is square, with its rows one after another, and is first evaluated there down its columns.
  void (*transform_weights)(const Sweep&, int64_t row_point);
};

/// Those of the current target.
std::span<const WinogradTransform> winograd_transforms();

}  // namespace ortolan::impl::compute
