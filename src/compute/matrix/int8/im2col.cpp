#include "compute/matrix/int8/im2col.h"

#include <algorithm>
#include <cstring>

#include "compute/copy/runs.h"
#include "memory/scratch.h"

namespace ortolan::impl::compute {
namespace {

const std::byte* bytes_of(const Rows& source) { return static_cast<const std::byte*>(source.data); }

/// At least one piece; the last may overlap the one before it.
template <int64_t Piece>
inline void copy_in_pieces(const std::byte* from, int64_t count, uint8_t* to) {
  for (int64_t i = 0; i + Piece < count; i += Piece) std::memcpy(to + i, from + i, Piece);
  std::memcpy(to + count - Piece, from + count - Piece, Piece);
}

/// For the short runs under a window, which would spend most of their time on the way into `memcpy`.
inline void copy_run(const std::byte* from, int64_t count, uint8_t* to) {
  if (count == 0 || count > 128) {
    std::memcpy(to, from, count);
  } else if (count == 1) {
    *to = static_cast<uint8_t>(*from);
  } else if (count < 4) {
    copy_in_pieces<2>(from, count, to);
  } else if (count < 8) {
    copy_in_pieces<4>(from, count, to);
  } else if (count < 16) {
    copy_in_pieces<8>(from, count, to);
  } else {
    copy_in_pieces<16>(from, count, to);
  }
}

/// Gathers the windows of one output row.
struct WindowLine {
  const Rows& source;
  WindowAxis along;
  int64_t taps;
  Interval part;
  /// The input rows under the windows.
  std::span<const WindowRow> lines;
  int64_t row_size;

  bool taps_adjoin() const { return along.dilation == 1 && part.size() == source.channels; }

  /// Those of the places whose windows meet no padding.
  Interval plain(Interval places) const {
    if (std::ssize(lines) * along.kernel < taps) return {places.end, places.end};
    const Interval whole =
        steps_within(along.position(0), along.stride, along.output, along.input - along.extent() + 1);
    return {std::clamp(whole.begin, places.begin, places.end), std::clamp(whole.end, places.begin, places.end)};
  }

  void gather_plain(Interval places, uint8_t* to) const {
    const int64_t run_taps = taps_adjoin() ? along.kernel : 1;
    for (const WindowRow line : lines) {
      for (int64_t tap = 0; places.size() > 0 && tap < along.kernel; tap += run_taps) {
        copy_runs(bytes_of(source) + line.offset + along.position(places.begin, tap) * source.channels + part.begin,
                  along.stride * source.channels,
                  reinterpret_cast<std::byte*>(to) + (line.tap * along.kernel + tap) * part.size(), row_size,
                  places.size(), run_taps * part.size());
      }
    }
  }

  void gather_any(Interval places, uint8_t* to) const {
    const int64_t width = part.size();
    for (int64_t place = places.begin; place < places.end; ++place, to += row_size) {
      const Interval inside = along.taps_inside(place);
      if (std::ssize(lines) * inside.size() < taps) std::memset(to, source.zero_point, taps * width);
      const int64_t run_taps = taps_adjoin() ? inside.size() : 1;
      for (int64_t tap = inside.begin; tap < inside.end; tap += run_taps) {
        const std::byte* const from = bytes_of(source) + along.position(place, tap) * source.channels + part.begin;
        for (const WindowRow line : lines) {
          copy_run(from + line.offset, run_taps * width, to + (line.tap * along.kernel + tap) * width);
        }
      }
    }
  }
};

void gather_windows(const Rows& source, Interval rows, Interval part, uint8_t* to, int64_t row_size) {
  const Window& window = *source.window;
  const Strides strides = contiguous_strides(source.image_shape());
  const Scratch<WindowRow> found(max_rows(window));
  WindowLine line{source, window.back(), volume(window, &WindowAxis::kernel), part, {}, row_size};
  for_each_row_part(rows, line.along.output, [&](int64_t output_row, Interval places) {
    line.lines = found.span().first(find_rows(window, strides, output_row, found.data()));
    const Interval plain = line.plain(places);
    line.gather_any({places.begin, plain.begin}, to);
    line.gather_plain(plain, to + (plain.begin - places.begin) * row_size);
    line.gather_any({plain.end, places.end}, to + (plain.end - places.begin) * row_size);
    to += places.size() * row_size;
  });
}

}  // namespace

void im2col(const Rows& source, Interval rows, int64_t group, uint8_t* to, int64_t row_size) {
  const int64_t width = source.channels / source.groups;
  const Interval part{group * width, (group + 1) * width};
  const int64_t depth = source.depth();
  const int32_t shift = unsigned_shift(source.type);
  const int64_t size = rows.size() * row_size;
  if (depth < row_size) std::memset(to, shift, size);
  if (depth > 0 && source.are_pixels()) {
    for (int64_t i = 0; i < rows.size(); ++i) {
      copy_run(bytes_of(source) + (rows.begin + i) * source.stride + part.begin, depth, to + i * row_size);
    }
  } else if (depth > 0) {
    gather_windows(source, rows, part, to, row_size);
  }
  if (shift != 0) {
    for (int64_t i = 0; i < size; ++i) to[i] ^= 0x80U;
  }
}

}  // namespace ortolan::impl::compute
