#include <algorithm>

#include "base/check_cancelled.h"
#include "compute/conv/conv.h"
#include "memory/scratch.h"

namespace ortolan::impl::compute {
namespace {

/// Adds one row of taps: the window reads from `from`, or else, transposed, it writes to `to`.
void add_row(const WindowAxis& along, bool transposed, const double* from, const double* weights, double* to,
             Progress& progress) {
  for (int64_t tap = 0; tap < along.kernel; ++tap) {
    progress.add(along.output + 8);
    const Interval inside = along.outputs_inside(tap);
    for (int64_t at = inside.begin; at < inside.end; ++at) {
      const int64_t place = along.position(at, tap);
      to[transposed ? place : at] += from[transposed ? at : place] * weights[tap];
    }
  }
}

/// Adds what one channel of the input gives to one of the output. `strides` are those of the window's input.
void add_plane(const Window& window, const Strides& strides, bool transposed, const double* from, const double* weights,
               double* to) {
  const WindowAxis& along = window.back();
  const Scratch<WindowRow> rows(max_rows(window));
  const int64_t positions = volume(window, &WindowAxis::output);
  Progress progress;
  for (int64_t first = 0; first < positions; first += along.output) {
    for (const WindowRow& row : rows.span().first(find_rows(window, strides, first / along.output, rows.data()))) {
      add_row(along, transposed, from + (transposed ? first : row.offset), weights + row.tap * along.kernel,
              to + (transposed ? row.offset : first), progress);
    }
  }
}

}  // namespace

void convolve_float64(const Filter& filter, const Window& window, const Tensor& input, const double* weights,
                      const double* bias, const Tensor& output, const Threads& threads) {
  const Strides strides = contiguous_strides((filter.transposed ? output : input).shape().slice(1));
  const int64_t input_plane = element_count(input.shape().slice(2));
  const int64_t output_plane = element_count(output.shape().slice(2));
  const int64_t cost = checked_multiply(output_plane, filter.inputs * filter.taps);
  parallel_for(threads, output.size() / output_plane, cost, [&](int64_t begin, int64_t end) {
    for (int64_t plane = begin; plane < end; ++plane) {
      const int64_t channel = plane % filter.all_outputs();
      const int64_t first_input = channel / filter.outputs * filter.inputs;
      const double* sample = input.data<double>() + plane / filter.all_outputs() * filter.all_inputs() * input_plane;
      double* to = output.mutable_data<double>() + plane * output_plane;
      std::fill_n(to, output_plane, bias != nullptr ? bias[channel] : 0.0);
      for (int64_t i = 0; i < filter.inputs; ++i) {
        check_cancelled();
        const int64_t pair = filter.transposed ? (first_input + i) * filter.outputs + channel % filter.outputs
                                               : channel * filter.inputs + i;
        add_plane(window, strides, filter.transposed, sample + (first_input + i) * input_plane,
                  weights + pair * filter.taps, to);
      }
    }
  });
}

}  // namespace ortolan::impl::compute
