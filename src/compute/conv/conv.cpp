// A cost model on one sample's shape picks the direct algorithm or Winograd's, which read the same packed weights.
// Winograd's mixes all the pixels of a tile, so the direct one runs wherever that could show: where the plan says so
// (passes/vision/exact_sums.h), where the weight does (filter_profile.h), and on each tile that winograd_screen.h
// finds.

#include "compute/conv/conv.h"

#include "compute/conv/algorithms.h"
#include "compute/matrix/matrix.h"

namespace ortolan::impl::compute {
namespace {

/// TensorFlow spells a 1-D convolution as a 2-D one whose kernel is a row, or a column on an image one pixel wide.
/// Returns the axis that it runs along, or null.
const WindowAxis* only_axis_of(const Window& window) {
  if (window.size() != 2) return nullptr;
  if (window[0].is_pointwise()) return &window[1];
  return window[1].is_pointwise() && window[1].input == 1 ? window.begin() : nullptr;
}

bool try_winograd(const Convolution& convolution, const Epilogue& epilogue, const Threads& threads) {
  if (convolution.profile.channel_gains.empty()) return false;
  if (const WindowAxis* axis = only_axis_of(convolution.window); axis != nullptr && convolution.input.size() > 0) {
    const int64_t channels = convolution.input.dim(-1);
    const int64_t samples = convolution.input.size() / channels / axis->input;
    const Tensor sequences = convolution.input.reshaped({samples, axis->input, channels});
    Filter filter = convolution.filter;
    filter.row_taps = filter.taps;
    return try_winograd(
        {filter, {*axis}, sequences, convolution.output, convolution.weights, convolution.profile, convolution.bias},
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
