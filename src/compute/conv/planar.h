#pragma once

#include <span>

#include "compute/conv/filter.h"
#include "compute/image/window.h"
#include "tensor/tensor.h"

namespace ortolan::impl::compute {

/// A convolution of float32 images that have their channels first. Its vectors run across pixels, so it needs no
/// channels to fill them, and no change of layout.
struct PlanarConvolution {
  /// Whether it has so few channels, or so little arithmetic, that it is faster this way than between two
  /// transpositions. The strides may be left out if they are all 1.
  static bool suits(const Filter& filter, std::span<const int64_t> strides);
  /// False if a sample is so small beside the filter that most lanes would hold padding.
  static bool fits(const Filter& filter, const Window& window);

  Filter filter;
  /// A transposed filter runs it backwards: the window's input is then this output.
  Window window;
  // With any strides. If both are int32, the bias is too, and each pixel and weight is a pair of int16.
  const Tensor& input;
  const Tensor& output;
  /// As ONNX stores them. A transposed filter's are finite, since it multiplies them by zeros for what is not there.
  const float* weights;
  /// One for each output channel, or null.
  const float* bias = nullptr;
};

/// For a window that `fits`, or for some of its rows. The bits depend neither on the batch nor on the threads.
/// Denormals are flushed.
void convolve(const PlanarConvolution& convolution, const Threads& threads);

}  // namespace ortolan::impl::compute
