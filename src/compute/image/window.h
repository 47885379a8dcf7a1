#pragma once

#include <algorithm>

#include "compute/interval.h"
#include "tensor/shape.h"

namespace ortolan::impl::compute {

/// The steps `i` in 0..count-1 for which `start + i * step` lies in 0..limit-1. The step is positive.
inline Interval steps_within(int64_t start, int64_t step, int64_t count, int64_t limit) {
  const int64_t begin = start >= 0 ? 0 : std::min(count, ceil_div(-start, step));
  const int64_t end = start + (count - 1) * step < limit ? count : ceil_div(limit - start, step);
  return {begin, std::max(begin, end)};
}

/// How a window slides along one spatial axis, as in a convolution or a pooling.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;

  /// Whether each output reads the input at its own place, and nothing else.
  bool is_pointwise() const { return kernel == 1 && stride == 1 && pad_before == 0 && output == input; }
  /// From the first tap to the last.
  int64_t extent() const { return (kernel - 1) * dilation + 1; }
  /// Where in the input a tap of the window for output `at` lies. Outside 0..input-1 is padding.
  int64_t position(int64_t at, int64_t tap = 0) const { return at * stride + tap * dilation - pad_before; }
  bool contains(int64_t place) const { return place >= 0 && place < input; }
  /// The taps of the window for output `at` that lie in the input.
  Interval taps_inside(int64_t at) const { return steps_within(position(at), dilation, kernel, input); }
  /// The outputs for which this tap lies in the input.
  Interval outputs_inside(int64_t tap) const { return steps_within(position(0, tap), stride, output, input); }
};

/// The spatial axes, outermost first. There is at least one. A "row" runs along the last.
using Window = AxisVector<WindowAxis>;

/// The product over the axes of one of their sizes, as in `volume(window, &WindowAxis::kernel)`.
int64_t volume(const Window& window, int64_t WindowAxis::* size);

/// A row of the input that lies under a window.
struct WindowRow {
  /// The row-major number of the tap among the axes before the last.
  int64_t tap;
  /// Of the row's first element.
  int64_t offset;
};

/// The most rows that `find_rows` can give.
int64_t max_rows(const Window& window);

/// Lists, in the order of their taps, the rows of an input [samples, spatial...] with these strides that lie under
/// the windows of a row of the output; the output's rows are numbered through all samples. Returns how many there are.
int64_t find_rows(const Window& window, const Strides& strides, int64_t output_row, WindowRow* rows);

/// Fills an indirection table, [taps, outputs], with the address of the pixel under each tap, or else with `padding`.
/// The strides of the image, [samples, spatial..., bytes], are in bytes.
void point_at_windows(const Window& window, const Strides& strides, Interval outputs, const std::byte* image,
                      const std::byte* padding, const std::byte** table);

}  // namespace ortolan::impl::compute
