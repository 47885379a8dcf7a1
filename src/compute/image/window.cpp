#include "compute/image/window.h"

#include "memory/scratch.h"

#include <array>

namespace ortolan::impl::compute {

int64_t volume(const Window& window, int64_t WindowAxis::* size) {
  int64_t product = 1;
  for (const WindowAxis& axis : window) product = checked_multiply(product, axis.*size);
  return product;
}

int64_t max_rows(const Window& window) {
  int64_t product = 1;
  for (int axis = 0; axis + 1 < window.size(); ++axis) {
    product = checked_multiply(product, std::clamp<int64_t>(window[axis].input, 1, window[axis].kernel));
  }
  return product;
}

int64_t find_rows(const Window& window, const Strides& strides, int64_t output_row, WindowRow* rows) {
  const int leading = window.size() - 1;
  std::array<int64_t, kMaxRank> at;
  for (int axis = leading - 1; axis >= 0; --axis) {
    at[axis] = output_row % window[axis].output;
    output_row /= window[axis].output;
  }
  rows[0] = {0, output_row * strides[0]};
  int64_t count = 1;
  for (int axis = 0; axis < leading; ++axis) {
    const WindowAxis& along = window[axis];
    const Interval taps = along.taps_inside(at[axis]);
    // Each row so far becomes one for each tap; backwards, so that none is overwritten before it is read.
    for (int64_t i = count - 1; i >= 0; --i) {
      const WindowRow outer = rows[i];
      WindowRow* next = rows + i * taps.size();
      for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
        *next++ = {outer.tap * along.kernel + tap, outer.offset + along.position(at[axis], tap) * strides[axis + 1]};
      }
    }
    count *= taps.size();
  }
  return count;
}

void point_at_windows(const Window& window, const Strides& strides, Interval outputs, const std::byte* image,
                      const std::byte* padding, const std::byte** table) {
  const WindowAxis& along = window.back();
  const int64_t pixel_bytes = strides[window.size()];
  std::fill_n(table, volume(window, &WindowAxis::kernel) * outputs.size(), padding);
  const Scratch<WindowRow> rows(max_rows(window));
  for_each_row_part(outputs, along.output, [&](int64_t output_row, Interval part) {
    for (const WindowRow& row : rows.span().first(find_rows(window, strides, output_row, rows.data()))) {
      for (int64_t tap = 0; tap < along.kernel; ++tap) {
        const int64_t first = along.position(part.begin, tap);
        const Interval inside = steps_within(first, along.stride, part.size(), along.input);
        const std::byte** const line = table + (row.tap * along.kernel + tap) * outputs.size();
        for (int64_t i = inside.begin; i < inside.end; ++i)
          line[i] = image + row.offset + (first + i * along.stride) * pixel_bytes;
      }
    }
    table += part.size();
  });
}

}  // namespace ortolan::impl::compute
