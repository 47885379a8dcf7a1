#pragma once

#include <variant>

#include "compute/conv/planar.h"
#include "compute/matrix/epilogue.h"

namespace ortolan::impl::compute {

/// A planar convolution of bytes by bytes, less the zero points of both. Its sums are exact, modulo 2^32.
struct PlanarByteConvolution {
  Filter filter;
  Window window;
  /// With its channels first, and any strides.
  const Tensor& input;
  int32_t input_zero_point;
  const Tensor& weight;
  /// One element, one for each output channel, or null.
  const Tensor* weight_zero_points;
  /// The sums themselves, with their channels first; or else what makes an image of them that has its channels last.
  std::variant<const Tensor*, const Epilogue*> output;
};

/// For a window that `PlanarConvolution::fits`.
void convolve(const PlanarByteConvolution& convolution, const Threads& threads);

}  // namespace ortolan::impl::compute
