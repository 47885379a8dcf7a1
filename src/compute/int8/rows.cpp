#include "compute/int8/rows.h"

#include <algorithm>
#include <cstring>

#include "base/scratch.h"
#include "compute/conv/algorithms.h"

namespace ortolan::impl::compute {
namespace {

/// At least one piece; the last may overlap the one before it.
template <int64_t Piece>
inline void copy_in_pieces(const std::byte* from, int64_t count, uint8_t* to) {
  for (int64_t i = 0; i + Piece < count; i += Piece) std::memcpy(to + i, from + i, Piece);
  std::memcpy(to + count - Piece, from + count - Piece, Piece);
}

/// For the short runs under a window, which would spend most of their time on the way into `memcpy`.
inline void copy_run(const std::byte* from, int64_t count, uint8_t* to) {
  if (count < 8 || count > 128) {
    std::memcpy(to, from, count);
  } else if (count < 16) {
    copy_in_pieces<8>(from, count, to);
  } else {
    copy_in_pieces<16>(from, count, to);
  }
}

void copy_windows(const std::byte* from, int64_t from_step, int64_t length, int64_t count, uint8_t* to,
                  int64_t to_step) {
  for (; count > 0; --count, from += from_step, to += to_step) copy_run(from, length, to);
}

void gather_windows(const Int8Rows source, Interval rows, Interval part, uint8_t* to, int64_t row_size) {
  const Window& window = *source.window;
  const WindowAxis along = window.back();
  const Strides strides = contiguous_strides(source.image_shape());
  const int64_t taps = volume(window, &WindowAxis::kernel);
  const int64_t width = part.size();
  const bool taps_adjoin = along.dilation == 1 && width == source.channels;
  const Scratch<WindowRow> found(max_rows(window));

  for_each_row_part(rows, along.output, [&](int64_t output_row, Interval places) {
    const std::span lines = found.span().first(find_rows(window, strides, output_row, found.data()));
    const bool has_all_lines = std::ssize(lines) * along.kernel == taps;
    const Interval whole = steps_within(along.position(0), along.stride, along.output, along.input - along.kernel + 1);
    const Interval plain{std::clamp(whole.begin, places.begin, places.end),
                         std::clamp(whole.end, places.begin, places.end)};
    for (int64_t place = places.begin; place < places.end; ++place, to += row_size) {
      if (taps_adjoin && has_all_lines && place == plain.begin && plain.size() > 0) {
        for (const WindowRow line : lines) {
          copy_windows(source.data + line.offset + along.position(place) * width, along.stride * width,
                       along.kernel * width, plain.size(), to + line.tap * along.kernel * width, row_size);
        }
        place += plain.size() - 1;
        to += (plain.size() - 1) * row_size;
        continue;
      }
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

Shape Int8Rows::image_shape() const {
  Shape shape{count / volume(*window, &WindowAxis::output)};
  for (const WindowAxis& axis : *window) shape.push_back(axis.input);
  shape.push_back(channels);
  return shape;
}

bool Int8Rows::are_pixels() const {
  return window == nullptr || std::ranges::all_of(*window, &WindowAxis::is_pointwise);
}

void Int8Rows::gather(Interval rows, Interval part, uint8_t* to, int64_t row_size) const {
  const int64_t depth = part.size() * (window != nullptr ? volume(*window, &WindowAxis::kernel) : 1);
  const int64_t size = rows.size() * row_size;
  if (depth < row_size) std::memset(to, shift(), size);
  if (depth > 0 && are_pixels()) {
    for (int64_t i = 0; i < rows.size(); ++i) {
      copy_run(data + (rows.begin + i) * channels + part.begin, depth, to + i * row_size);
    }
  } else if (depth > 0) {
    gather_windows(*this, rows, part, to, row_size);
  }
  if (shift() != 0) {
    for (int64_t i = 0; i < size; ++i) to[i] ^= 0x80U;
  }
}

}  // namespace ortolan::impl::compute
