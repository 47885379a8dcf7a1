#pragma once

#include "compute/conv/planar.h"

namespace ortolan::impl::compute {

/// A planar convolution of bytes by bytes, less the zero points of both. Its sums are exact, modulo 2^32.
struct PlanarByteConvolution {
  Filter filter;
  Window window;
  /// With any strides.
  const Tensor& input;
  int32_t input_zero_point;
  const Tensor& weight;
  /// One element, one for each output channel, or null.
  const Tensor* weight_zero_points;
  /// One for each output channel, or null.
  const int32_t* bias;
  /// Of int32, with any strides.
  const Tensor& sums;
};

/// Returns false where a `PlanarConvolution` would.
bool try_convolve(const PlanarByteConvolution& convolution, const Threads& threads);

}  // namespace ortolan::impl::compute
