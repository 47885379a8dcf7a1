#include "compute/image/window.h"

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

}  // namespace ortolan::impl::compute
