#include "compute/copy/strided.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>

#include "base/cpu.h"
#include "compute/copy/runs.h"
#include "compute/copy/transpose.h"
#include "compute/tuning.h"
#include "memory/scratch.h"
#include "tensor/dispatch.h"

// A copy is cut into tiles: blocks of two axes that fill half the L1 cache. Columns run along the destination's
// innermost axis; rows along the source's, if that is another.

namespace ortolan::impl::compute {
namespace {

constexpr int64_t kLeastTileSide = 64;
/// A loop shorter than this costs more to enter than to run.
constexpr int64_t kShortRun = 8;
constexpr int64_t kTinyTile = 32;
constexpr int64_t kLargestElement = sizeof(Bytes16);

/// Strides are in bytes.
struct Axis {
  int64_t size = 1;
  int64_t from = 0;
  int64_t to = 0;
};

/// The axes by rising stride in the destination, merged wherever both tensors allow it.
AxisVector<Axis> merged_axes(const Tensor& from, const Tensor& to, int64_t element) {
  AxisVector<Axis> sorted;
  for (int axis = -1; axis >= -to.rank(); --axis) {
    if (to.dim(axis) == 1) continue;
    const bool is_broadcast = -axis > from.rank() || from.dim(axis) == 1;
    const Axis next{to.dim(axis), is_broadcast ? 0 : from.stride(axis) * element, to.stride(axis) * element};
    int place = sorted.size();
    while (place > 0 && std::abs(sorted[place - 1].to) > std::abs(next.to)) --place;
    sorted.insert(place, next);
  }
  AxisVector<Axis> axes;
  for (const Axis& axis : sorted) {
    if (!axes.empty() && axis.from == axes.back().from * axes.back().size &&
        axis.to == axes.back().to * axes.back().size) {
      axes.back().size *= axis.size;
    } else {
      axes.push_back(axis);
    }
  }
  return axes;
}

// Elements are moved with `memcpy`, since a short run that counts as one element is not aligned like one.

template <class T>
void fill_run(const std::byte* from, std::byte* to, int64_t count) {
  T item;
  std::memcpy(&item, from, sizeof(T));
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * sizeof(T), &item, sizeof(T));
}

/// With a constant step, as between the channels of an image, the compiler uses vector shuffles.
template <class T, int64_t Step>
void pick_run(const std::byte* __restrict from, std::byte* __restrict to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * sizeof(T), from + i * Step * sizeof(T), sizeof(T));
}

template <class T>
void copy_elements(const std::byte* from, std::byte* to, Axis rows, Axis columns) {
  constexpr int64_t kSize = sizeof(T);
  const bool is_dense = columns.to == kSize;
  for (int64_t row = 0; row < rows.size; ++row, from += rows.from, to += rows.to) {
    if (is_dense && columns.from == 0) {
      fill_run<T>(from, to, columns.size);
    } else if (kSize < 4 && is_dense && columns.from == 2 * kSize) {
      pick_run<T, 2>(from, to, columns.size);
    } else if (kSize <= 4 && is_dense && columns.from == 3 * kSize) {
      pick_run<T, 3>(from, to, columns.size);
    } else if (kSize <= 4 && is_dense && columns.from == 4 * kSize) {
      pick_run<T, 4>(from, to, columns.size);
    } else {
#pragma GCC unroll 4
      for (int64_t i = 0; i < columns.size; ++i) std::memcpy(to + i * columns.to, from + i * columns.from, kSize);
    }
  }
}

/// Whether so many lines this far apart would push each other out of the L1 cache, whose sets repeat with each page.
bool crowd_the_cache(int64_t lines, int64_t stride) {
  constexpr int64_t kPage = 4096;
  constexpr int64_t kWays = 8;
  return lines > kWays && lines * std::min(stride & -stride, kPage) > kWays * kPage;
}

/// A transposition reads down whole columns, and comes back to each line for every 16 bytes. Tiles of 8-byte elements
/// repay a copy less.
bool crowds_source(Axis rows, Axis columns, int64_t element) {
  return rows.size * element >= kCacheLine &&
         crowd_the_cache(element < 8 ? columns.size : columns.size / 4, columns.from);
}

/// A transposition of bytes writes 16 rows at a time; that of larger elements, too few to matter.
bool crowds_destination(Axis rows, int64_t element) {
  return element == 1 && rows.size >= 16 && crowd_the_cache(16, rows.to);
}

/// As `try_transpose`, by way of a compact copy of each side that crowds the cache.
[[gnu::noinline]] bool try_staged_transpose(const std::byte* from, std::byte* to, Axis rows, Axis columns,
                                            int64_t element) {
  const auto pitch_of = [=](int64_t length) { return round_up(length * element, 2 * kCacheLine) + kCacheLine; };
  const int64_t from_pitch = pitch_of(rows.size);
  const Scratch<std::byte> source(crowds_source(rows, columns, element) ? columns.size * from_pitch : 0);
  if (source.size() > 0) {
    copy_runs(from, columns.from, source.data(), from_pitch, columns.size, rows.size * element);
    from = source.data();
    columns.from = from_pitch;
  }
  if (!crowds_destination(rows, element))
    return try_transpose(from, columns.from, to, rows.to, columns.size, rows.size, element);
  const int64_t to_pitch = pitch_of(columns.size);
  const Scratch<std::byte> result(rows.size * to_pitch);
  if (!try_transpose(from, columns.from, result.data(), to_pitch, columns.size, rows.size, element)) return false;
  copy_runs(result.data(), to_pitch, to, rows.to, rows.size, columns.size * element);
  return true;
}

void copy_tile(const std::byte* from, std::byte* to, Axis rows, Axis columns, int64_t element) {
  if (columns.from == element && columns.to == element) {
    return copy_runs(from, rows.from, to, rows.to, rows.size, columns.size * element);
  }
  if (rows.from == element && columns.to == element && std::min(rows.size, columns.size) > 1) {
    const bool is_crowded =
        columns.size > kShortRun && (crowds_source(rows, columns, element) || crowds_destination(rows, element));
    if (is_crowded ? try_staged_transpose(from, to, rows, columns, element)
                   : try_transpose(from, columns.from, to, rows.to, columns.size, rows.size, element))
      return;
  }
  if (columns.size < kShortRun && rows.size > columns.size) std::swap(rows, columns);
  if (element == 4 && columns.from == 8 && columns.to == 4)
    return copy_even_words(from, rows.from, to, rows.to, rows.size, columns.size);
  switch (element) {
    case 1: return copy_elements<uint8_t>(from, to, rows, columns);
    case 2: return copy_elements<uint16_t>(from, to, rows, columns);
    case 4: return copy_elements<uint32_t>(from, to, rows, columns);
    case 8: return copy_elements<uint64_t>(from, to, rows, columns);
    default: return copy_elements<Bytes16>(from, to, rows, columns);
  }
}

class TiledCopy {
 public:
  TiledCopy(const Tensor& from, const Tensor& to)
      : from_(from.data()),
        to_(to.mutable_data()),
        element_(element_size(to.type())),
        outer_(merged_axes(from, to, element_)) {
    absorb_short_run();
    columns_ = take_axis(0);
    rows_ = take_axis(choose_rows());
    const int64_t area = tuning().l1_bytes / 2 / element_;
    const bool transposes = rows_.from == element_ && std::abs(columns_.from) > element_;
    tile_columns_ = even_part(columns_.size, transposes ? std::max(kLeastTileSide, area / rows_.size) : area);
    tile_rows_ = even_part(rows_.size, ceil_div(area, tile_columns_));
  }

  void run(const Threads& threads) const {
    int64_t tiles = ceil_div(columns_.size, tile_columns_) * ceil_div(rows_.size, tile_rows_);
    for (const Axis& axis : outer_) tiles *= axis.size;
    if (tiles == 1) return copy_tile(from_, to_, rows_, columns_, element_);
    const int64_t cost = tile_rows_ * tile_columns_ * ceil_div(element_, sizeof(float));
    parallel_for(threads, tiles, cost, [&](int64_t begin, int64_t end) { copy_tiles(begin, end); });
  }

 private:
  /// A position on the outer axes, and its offsets.
  struct Plane {
    Shape position;
    int64_t from = 0;
    int64_t to = 0;
  };

  /// The length of the fewest equal parts of about `limit` or less, in whole cache lines where there is room for them.
  static int64_t even_part(int64_t size, int64_t limit) {
    if (size <= limit) return size;
    const int64_t part = ceil_div(size, ceil_div(size, limit));
    return part < 16 ? part : round_up(part, 16);
  }

  /// Treats a contiguous run of 2, 4, 8 or 16 bytes as one element.
  void absorb_short_run() {
    if (outer_.empty() || outer_[0].from != element_ || outer_[0].to != element_) return;
    const int64_t bytes = outer_[0].size * element_;
    if (bytes > kLargestElement || !std::has_single_bit(static_cast<uint64_t>(bytes))) return;
    element_ = bytes;
    outer_.erase(0);
  }

  Axis take_axis(int index) {
    if (index >= outer_.size()) return {};
    const Axis axis = outer_[index];
    outer_.erase(index);
    return axis;
  }

  /// The axis along which the source is contiguous, or else the next; but the longest if that leaves tiles tiny.
  int choose_rows() const {
    if (outer_.size() <= 1) return 0;
    const Axis* chosen = std::ranges::find(outer_, element_, &Axis::from);
    if (chosen == outer_.end() || std::abs(columns_.from) <= element_) chosen = outer_.begin();
    if (chosen->size * columns_.size < kTinyTile) chosen = std::ranges::max_element(outer_, {}, &Axis::size);
    return static_cast<int>(chosen - outer_.begin());
  }

  void copy_tiles(int64_t begin, int64_t end) const {
    const int64_t across = ceil_div(columns_.size, tile_columns_);
    const int64_t per_plane = across * ceil_div(rows_.size, tile_rows_);
    int64_t column = begin % across * tile_columns_;
    int64_t row = begin % per_plane / across * tile_rows_;
    Plane plane = plane_at(begin / per_plane);
    for (int64_t tile = begin; tile < end; ++tile) {
      copy_tile(from_ + plane.from + row * rows_.from + column * columns_.from,
                to_ + plane.to + row * rows_.to + column * columns_.to,
                {std::min(tile_rows_, rows_.size - row), rows_.from, rows_.to},
                {std::min(tile_columns_, columns_.size - column), columns_.from, columns_.to}, element_);
      column += tile_columns_;
      if (column < columns_.size) continue;
      column = 0;
      row += tile_rows_;
      if (row < rows_.size) continue;
      row = 0;
      advance(plane);
    }
  }

  void move(Plane& plane, int axis, int64_t steps) const {
    plane.position[axis] += steps;
    plane.from += steps * outer_[axis].from;
    plane.to += steps * outer_[axis].to;
  }

  Plane plane_at(int64_t number) const {
    Plane plane{Shape::filled(outer_.size(), 0)};
    for (int axis = 0; number > 0; number /= outer_[axis++].size) move(plane, axis, number % outer_[axis].size);
    return plane;
  }

  void advance(Plane& plane) const {
    for (int axis = 0; axis < outer_.size(); ++axis) {
      if (plane.position[axis] + 1 < outer_[axis].size) return move(plane, axis, 1);
      move(plane, axis, -plane.position[axis]);
    }
  }

  const std::byte* from_;
  std::byte* to_;
  int64_t element_;
  AxisVector<Axis> outer_;
  Axis columns_;
  Axis rows_;
  int64_t tile_columns_ = 1;
  int64_t tile_rows_ = 1;
};

}  // namespace

void copy_strided(const Tensor& from, const Tensor& to, const Threads& threads) { TiledCopy(from, to).run(threads); }

}  // namespace ortolan::impl::compute
