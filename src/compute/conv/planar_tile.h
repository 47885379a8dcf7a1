#pragma once

#include <span>

#include "base/checked.h"

namespace ortolan::impl::compute {

/// The terms of sums that differ from pixel to pixel only by a shift.
struct ShiftedSums {
  /// With fewer pixels than this, a tile may read and write so many floats. With more, it stays within them.
  static constexpr int64_t kRoom = 128;

  /// Offsets from `pixels` and from `weights`.
  struct Term {
    int64_t pixel;
    int64_t weight;
  };

  std::span<const Term> terms;
  const float* pixels;
  int64_t pixel_count;
  int64_t channels;
  const float* weights;
  int64_t weight_stride;
  /// For each channel, or null.
  const float* bias;
  float* sums;
  int64_t sum_stride;
  /// Whether each pixel and weight is really a pair of int16, and the bias and the sums are int32.
  bool in_pairs;
};

/// For each channel c and pixel i, adds up `weights[c * weight_stride + term.weight] * pixels[i + term.pixel]`, and
/// then the bias.
void add_shifted(const ShiftedSums& sums);

}  // namespace ortolan::impl::compute
