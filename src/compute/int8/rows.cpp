#include "compute/int8/rows.h"

#include <algorithm>
#include <cstring>

#include "base/scratch.h"
#include "compute/conv/algorithms.h"

namespace ortolan::impl::compute {
namespace {

/// For the short runs under a window, which would spend most of their time on the way into `memcpy`.
inline void copy_run(const std::byte* from, int64_t count, uint8_t* to) {
  constexpr int64_t kPiece = 16;
  if (count < kPiece || count > 8 * kPiece) {
    std::memcpy(to, from, count);
    return;
  }
  for (int64_t i = 0; i + kPiece < count; i += kPiece) std::memcpy(to + i, from + i, kPiece);
  std::memcpy(to + count - kPiece, from + count - kPiece, kPiece);
}

void gather_windows(const Int8Rows source, Interval rows, Interval part, uint8_t* to, int64_t row_size) {
  const Window& window = *source.window;
  const WindowAxis along = window.back();
  Shape shape{1};
  for (const WindowAxis& axis : window) shape.push_back(axis.input);
  shape.push_back(source.channels);
  const Strides strides = contiguous_strides(shape);
  const int64_t taps = volume(window, &WindowAxis::kernel);
  const int64_t width = part.size();
  const bool taps_adjoin = along.dilation == 1 && width == source.channels;
  const Scratch<WindowRow> found(max_rows(window));

  for_each_row_part(rows, along.output, [&](int64_t output_row, Interval places) {
    const std::span lines = found.span().first(find_rows(window, strides, output_row, found.data()));
    for (int64_t place = places.begin; place < places.end; ++place, to += row_size) {
      const Interval inside = along.taps_inside(place);
      if (std::ssize(lines) * inside.size() < taps) std::memset(to, source.zero_point, taps * width);
      const int64_t run_taps = taps_adjoin ? inside.size() : 1;
      for (int64_t tap = inside.begin; tap < inside.end; tap += run_taps) {
        const std::byte* const from = source.data + along.position(place, tap) * source.channels + part.begin;
        uint8_t* const first = to + tap * width;
        for (const WindowRow line : lines) {
          copy_run(from + line.offset, run_taps * width, first + line.tap * along.kernel * width);
        }
      }
    }
  });
}

}  // namespace

bool Int8Rows::are_pixels() const {
  return window == nullptr || std::ranges::all_of(*window, [](const WindowAxis& axis) {
           return axis.kernel == 1 && axis.stride == 1 && axis.pad_before == 0 && axis.output == axis.input;
         });
}

void Int8Rows::gather(Interval rows, Interval part, uint8_t* to, int64_t row_size) const {
  const int64_t depth = part.size() * (window != nullptr ? volume(*window, &WindowAxis::kernel) : 1);
  if (depth > 0 && are_pixels()) {
    for (int64_t i = 0; i < rows.size(); ++i) {
      copy_run(data + (rows.begin + i) * channels + part.begin, depth, to + i * row_size);
    }
  } else if (depth > 0) {
    gather_windows(*this, rows, part, to, row_size);
  }
  const int64_t size = rows.size() * row_size;
  if (shift() != 0) {
    for (int64_t i = 0; i < size; ++i) to[i] ^= 0x80U;
  }
  for (int64_t end = depth; depth < row_size && end < size; end += row_size) std::memset(to + end, 0, row_size - depth);
}

}  // namespace ortolan::impl::compute
