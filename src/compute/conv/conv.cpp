// A cost model on one sample's shape picks the direct algorithm or Winograd's, which read the same packed weights.
// Winograd's mixes all the pixels of a tile, so the direct one runs wherever that could show: where the plan says so
// (passes/vision/exact_sums.h), where the weight does (filter_profile.h), and on each tile that winograd_screen.h
// finds.

#include "compute/conv/conv.h"

#include <algorithm>

#include "compute/conv/algorithms.h"
#include "compute/copy/copy.h"
#include "compute/matrix/matrix.h"

namespace ortolan::impl::compute {
namespace {

/// Without the axes along which nothing slides. Those in front only hold more samples, as the frames of a video do
/// under a kernel of 1 x 3 x 3. Those behind a lone axis are a dilation of it: the width under a kernel of 7 x 1, or
/// the axis that TensorFlow adds to spell a 1-D convolution as a 2-D one.
Window sliding_axes(Window window) {
  // The tiles of a dilated span are transformed together, and have to fit the cache.
  constexpr int64_t kWidestSpan = 128;
  while (window.size() > 1 && window[0].is_pointwise()) window.erase(0);
  while (window.size() > 1 && window.back().is_pointwise() && window.back().input == 1) window.erase(window.size() - 1);
  const Window behind = window.slice(1);
  const int64_t pixels = volume(behind, &WindowAxis::input);
  WindowAxis axis = window[0];
  if (axis.stride > 1 || pixels > kWidestSpan / axis.dilation ||
      !std::ranges::all_of(behind, &WindowAxis::is_pointwise))
    return window;
  for (int64_t* size : {&axis.input, &axis.output, &axis.dilation, &axis.pad_before, &axis.pad_after}) *size *= pixels;
  return {axis};
}

/// As a convolution of its own, on a copy of its channels.
void convolve_group(const Convolution& all, int64_t group, const WinogradTransform& transform, const Epilogue& epilogue,
                    const Threads& threads) {
  Filter filter = all.filter;
  filter.groups = 1;
  const Tensor channels = all.input.sliced(all.input.rank() - 1, group * filter.inputs, filter.inputs);
  const Scratch<float> pixels(channels.size());
  const Tensor input(ElementType::Float32, channels.shape(), pixels.data());
  copy(channels, input, threads);
  const Tensor output = all.output.sliced(all.output.rank() - 1, group * filter.outputs, filter.outputs);
  const int64_t first = group * filter.outputs;
  const Scratch<EpilogueOperand> operands(std::ssize(epilogue.operands));
  std::ranges::copy(epilogue.operands, operands.begin());
  for (EpilogueOperand& operand : operands) operand.data += first * operand.column_stride;
  const float* const bias = all.bias != nullptr ? all.bias + first : nullptr;
  convolve_winograd({filter, all.window, input, output, all.weights + group * filter.group_size(), all.profile, bias},
                    transform, {epilogue.at(0, first), epilogue.row_stride, bias, epilogue.program, operands.span()},
                    threads);
}

void convolve_each_group(const Convolution& all, const WinogradTransform& transform, const Epilogue& epilogue,
                         const Threads& threads) {
  const int64_t groups = all.filter.groups;
  // Each thread takes whole groups while there are enough for all. The threads share each of the others.
  const int64_t whole = groups - groups % threads.width();
  run_tasks(threads, whole, all.output.size() * all.filter.depth(),
            [&](int64_t group) { convolve_group(all, group, transform, epilogue, single_thread()); });
  for (int64_t group = whole; group < groups; ++group) convolve_group(all, group, transform, epilogue, threads);
}

bool try_winograd(const Convolution& convolution, const Epilogue& epilogue, const Threads& threads) {
  if (convolution.profile.channel_gains.empty() || convolution.input.size() == 0) return false;
  const Window window = sliding_axes(convolution.window);
  const WinogradTransform* transform = choose_winograd(convolution.filter, window);
  if (transform == nullptr) return false;
  Shape sample;
  for (const WindowAxis& axis : window) sample.push_back(axis.input);
  sample.push_back(convolution.input.dim(-1));
  const Tensor samples = convolution.input.reshaped(Shape{convolution.input.size() / element_count(sample)} + sample);
  (convolution.filter.groups > 1 ? convolve_each_group : convolve_winograd)(
      {convolution.filter, window, samples, convolution.output, convolution.weights, convolution.profile,
       convolution.bias},
      *transform, epilogue, threads);
  return true;
}

}  // namespace

bool suits_winograd(const Filter& filter, const Window& window) {
  return !filter.transposed && choose_winograd(filter, sliding_axes(window)) != nullptr;
}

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
