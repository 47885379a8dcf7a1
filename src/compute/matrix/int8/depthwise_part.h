#pragma once

#include "compute/matrix/matrix.h"

// The micro-kernel of an 8-bit depthwise convolution.
namespace ortolan::impl::compute {

/// Some whole output rows, or some pixels of one.
struct Int8DepthwisePart {
  const Rows& image;
  const Strides& strides;
  /// [taps, channels]. Signed bytes, which need `has_dot_product`; or else 16-bit weights less their zero points.
  std::variant<const int8_t*, const int16_t*> weights;
  const Epilogue& epilogue;
  /// Numbered through all samples.
  Interval rows;
  Interval pixels;
};

void convolve_part(const Int8DepthwisePart& part);

}  // namespace ortolan::impl::compute
