// Channels run across the lanes. A table holds a pointer to each input pixel under a part of an output row, or to
// the padding, so that the edges of an image take the same code as its middle.

#include "compute/conv/depthwise.h"

#include <algorithm>

#include "compute/conv/algorithms.h"
#include "compute/conv/depthwise_part.h"
#include "compute/copy/copy.h"
#include "compute/tuning.h"
#include "memory/scratch.h"

namespace ortolan::impl::compute {
namespace {

/// `input` has a channel for each of the output's.
void convolve_floats(const Convolution& job, const Tensor& input, const Epilogue& epilogue, const Threads& threads) {
  const Scratch<float> zeros(input.dim(-1));
  std::ranges::fill(zeros, 0.0F);
  const Depthwise depthwise{job.window, input, job.weights, reinterpret_cast<const std::byte*>(zeros.data()),
                            job.bias != nullptr ? job.bias : zeros.data()};
  for_each_depthwise_part(depthwise, threads, [&](Interval pixels, FunctionRef<void(void*)> compute) {
    compute(epilogue.at(pixels.begin, 0));
    epilogue.finish(pixels, {0, zeros.size()});
  });
}

}  // namespace

void for_each_depthwise_part(const Depthwise& depthwise, const Threads& threads,
                             FunctionRef<void(Interval, FunctionRef<void(void*)>)> task) {
  // The input under a part stays in the L2 cache until the rows below have used it.
  const int64_t resident_elements = tuning().l2_bytes * 3 / 8 / int64_t{sizeof(float)};
  const Window& window = depthwise.window;
  const Tensor& input = depthwise.input;
  const WindowAxis& along = window.back();
  const int64_t channels = input.dim(-1);
  const int64_t size = element_size(input.type());
  const int64_t pixel_size = channels * size;
  const int64_t all_pixels = input.dim(0) * volume(window, &WindowAxis::output);
  const int64_t output_rows = all_pixels / along.output;
  const int64_t widest = std::clamp<int64_t>(resident_elements / channels / max_rows(window) / along.stride, 32, 256);
  const int64_t parts = ceil_div(along.output, widest);
  const int64_t cost = all_pixels * channels * (volume(window, &WindowAxis::kernel) + 8);
  run_tasks(threads, parts * output_rows, cost, [&](int64_t index) {
    const int64_t output_row = index % output_rows;
    const Interval outputs = Interval{0, along.output}.part(index / output_rows, parts, kPixelsAtOnce);
    const Scratch<WindowRow> rows(max_rows(window));
    const int64_t count = find_rows(window, input.strides(), output_row, rows.data());
    const int64_t width = (round_up(outputs.size(), kPixelsAtOnce) - 1) * along.stride + along.extent();
    const int64_t first = along.position(outputs.begin);
    const Interval inside = steps_within(first, 1, width, along.input);
    const Scratch<const std::byte*> table(checked_multiply(count, width));
    for (int64_t i = 0; i < count; ++i) {
      const std::byte** line = table.data() + i * width;
      const std::byte* row = input.data() + rows[i].offset * size;
      std::fill(line, line + inside.begin, depthwise.padding);
      for (int64_t place = inside.begin; place < inside.end; ++place) line[place] = row + (first + place) * pixel_size;
      std::fill(line + inside.end, line + width, depthwise.padding);
    }
    task({output_row * along.output + outputs.begin, output_row * along.output + outputs.end}, [&](void* to) {
      convolve_part({.whole = depthwise,
                     .along = along,
                     .pixels = outputs.size(),
                     .channels = channels,
                     .rows = rows.span().first(count),
                     .table = table.data(),
                     .table_width = width,
                     .output = to,
                     .upcoming = input.data() + (count > 0 ? rows[count - 1].offset * size : 0) +
                                 (first + along.input) * pixel_size});
    });
  });
}

void convolve_depthwise(const Convolution& convolution, const Epilogue& epilogue, const Threads& threads) {
  const Tensor& input = convolution.input;
  const int64_t multiplier = convolution.filter.outputs;
  if (multiplier == 1) return convolve_floats(convolution, input, epilogue, threads);
  const Scratch<float> repeated(input.size() * multiplier);
  copy(input.reshaped({input.size(), 1}), Tensor(input.type(), {input.size(), multiplier}, repeated.data()), threads);
  Shape shape = input.shape();
  shape.back() *= multiplier;
  convolve_floats(convolution, Tensor(input.type(), shape, repeated.data()), epilogue, threads);
}

}  // namespace ortolan::impl::compute
