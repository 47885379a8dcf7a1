// A cost model on one sample's shape picks the direct algorithm or Winograd's, which read the same packed weights.
// Winograd's mixes all the pixels of a tile, so the direct one runs wherever that could show: where the plan says so
// (passes/vision/exact_sums.h), where the weight does (filter_profile.h), and on each tile that winograd_screen.h
// finds.

#include "compute/conv/conv.h"

#include "compute/conv/algorithms.h"
#include "compute/matrix/matrix.h"

namespace ortolan::impl::compute {
namespace {

/// Without the axes that only hold more samples: the frames of a video under a kernel of 1 x 3 x 3, or the axis that
/// TensorFlow adds to spell a 1-D convolution as a 2-D one.
Window sliding_axes(Window window) {
  while (window.size() > 1 && window[0].is_pointwise()) window.erase(0);
  while (window.size() > 1 && window.back().is_pointwise() && window.back().input == 1) window.erase(window.size() - 1);
  return window;
}

bool try_winograd(const Convolution& convolution, const Epilogue& epilogue, const Threads& threads) {
  if (convolution.profile.channel_gains.empty()) return false;
  const Window window = sliding_axes(convolution.window);
  if (window.size() < convolution.window.size() && convolution.input.size() > 0) {
    Shape sample;
    for (const WindowAxis& axis : window) sample.push_back(axis.input);
    sample.push_back(convolution.input.dim(-1));
    const Tensor samples = convolution.input.reshaped(Shape{convolution.input.size() / element_count(sample)} + sample);
    Filter filter = convolution.filter;
    filter.row_taps = window.back().kernel;
    return try_winograd(
        {filter, window, samples, convolution.output, convolution.weights, convolution.profile, convolution.bias},
        epilogue, threads);
  }
  const WinogradTransform* transform = choose_winograd(convolution.filter, convolution.window);
  if (transform != nullptr) convolve_winograd(convolution, *transform, epilogue, threads);
  return transform != nullptr;
}

}  // namespace

void convolve_direct(const Convolution& convolution, Interval pixels, const Epilogue& epilogue,
                     const Threads& threads) {
  const Filter& filter = convolution.filter;
  const Matrix matrix = convolution.rotated != nullptr
                            ? Matrix(*convolution.rotated)
                            : FilterPanels{convolution.weights, convolution.profile.is_finite};
  multiply({.data = convolution.input.data(),
            .count = pixels.end,
            .channels = filter.all_inputs(),
            .window = &convolution.window,
            .groups = filter.groups,
            .first = pixels.begin},
           {matrix, filter.all_outputs(), epilogue}, threads);
}

void convolve(const Convolution& convolution, const Threads& threads) {
  const Tensor& output = convolution.output;
  EpilogueOperands operands(output.shape(), threads);
  for (const Tensor* operand : convolution.operands) operands.add(*operand);
  const Epilogue epilogue{output.mutable_data(), output.dim(-1), convolution.bias, convolution.program,
                          operands.list()};
  if (convolution.filter.transposed) {
    convolve_transposed(convolution, epilogue, threads);
  } else if (convolution.filter.is_depthwise()) {
    convolve_depthwise(convolution, epilogue, threads);
  } else if (!try_winograd(convolution, epilogue, threads)) {
    convolve_direct(convolution, {0, output.size() / output.dim(-1)}, epilogue, threads);
  }
}

}  // namespace ortolan::impl::compute
