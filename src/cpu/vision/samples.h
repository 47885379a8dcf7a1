#pragma once

#include <algorithm>
#include <cstring>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/check_cancelled.h"
#include "base/checked.h"
#include "compute/vectorized.h"

namespace ortolan::impl::cpu {

/// Points that lie between pixels, each a weighted sum of a few. They are worked out once and read from every channel.
template <class T>
class Samples {
 public:
  /// A batch of more taps should be folded and cleared, so that it needs little memory and can be cancelled.
  static constexpr int64_t kMostTaps = int64_t{1} << 17;

  /// Makes room for this many points of four taps.
  explicit Samples(int64_t points = 0) : taps_(4 * points) { ends_.reserve(points); }

  void clear() { ends_.clear(); }
  int64_t point_count() const { return std::ssize(ends_); }
  bool is_full() const { return tap_count() >= kMostTaps; }

  /// Begins the next point, as the pixel at offset 0 times `weight`.
  void begin_point(T weight) { *add_point(1) = {0, weight}; }

  struct Tap {
    int64_t offset;
    T weight;
  };

  /// Adds a point of this many taps, which the caller fills.
  Tap* add_point(int64_t count) {
    first_ = tap_count();
    ends_.push_back(first_ + count);
    reserve_one();
    return &taps_[first_];
  }

  /// Spreads the latest point along one more axis: each of its taps becomes one for each of these, of which there may
  /// be none.
  void spread(const Tap* taps, int64_t count) {
    const int64_t first = first_;
    const int64_t before = ends_.back() - first;
    ends_.back() = first + before * count;
    reserve_one();
    for (int64_t i = before - 1; i >= 0; --i) {
      const Tap outer = taps_[first + i];
      for (int64_t k = 0; k < count; ++k) {
        taps_[first + i * count + k] = {outer.offset + taps[k].offset, outer.weight * taps[k].weight};
      }
    }
  }

  struct Planes {
    const T* from;
    int64_t count;
    int64_t from_stride;
    T* to;
    int64_t to_stride;
    /// Between the results for neighbouring points.
    int64_t point_stride = 1;
  };

  /// For each plane and point, folds the weighted pixels with `combine`: into `initial`, or else into what is there.
  template <class Combine>
  void fold(const Planes& planes, std::optional<T> initial, Combine combine) const {
    if (initial) return fold_from(planes, [first = *initial](const T& /*there*/) { return first; }, combine);
    fold_from(planes, [](const T& there) { return there; }, combine);
  }

  void sum(const Planes& planes, std::optional<T> initial = 0) const {
    fold(planes, initial, [](T a, T b) { return a + b; });
  }

  /// The same for an image with its channels last: the offsets count elements, and each point's channels adjoin.
  void sum_pixels(const T* from, int64_t channels, T* to, int64_t point_stride) const {
    constexpr int kLanes = 32 / sizeof(T);
    compute::vectorized([=, this, next = to]() mutable {
      Progress progress;
      const Tap* tap = taps_.data();
      for (const int64_t end : ends_) {
        progress.add(channels);
        const std::span<const Tap> taps(std::exchange(tap, taps_.data() + end), taps_.data() + end);
        int64_t i = 0;
        for (; i + kLanes <= channels; i += kLanes) sum_channels<kLanes>(taps, from + i, next + i);
        for (; i < channels; ++i) sum_channels<1>(taps, from + i, next + i);
        next += point_stride;
      }
    });
  }

 private:
  template <int Count>
  static void sum_channels(std::span<const Tap> taps, const T* from, T* to) {
    using Vector [[gnu::vector_size(Count * sizeof(T))]] = T;
    Vector total{};
    for (const Tap& tap : taps) {
      Vector pixel;
      std::memcpy(&pixel, from + tap.offset, sizeof pixel);
      total += pixel * tap.weight;
    }
    std::memcpy(to, &total, sizeof total);
  }

  int64_t tap_count() const { return ends_.empty() ? 0 : ends_.back(); }

  void reserve_one() {
    if (ends_.back() > std::ssize(taps_)) taps_.resize(4 * ends_.back() + 256);
  }

  static void advance(Planes& planes, int64_t count) {
    planes.from += count * planes.from_stride;
    planes.to += count * planes.to_stride;
    planes.count -= count;
  }

  template <class Start, class Combine>
  void fold_from(Planes planes, Start start, Combine combine) const {
    constexpr int64_t kAtOnce = 4;
    for (Progress progress; planes.count >= kAtOnce; advance(planes, kAtOnce)) {
      progress.add(kAtOnce * tap_count());
      fold_planes<kAtOnce>(planes, start, combine);
    }
    if (planes.count == 3) fold_planes<3>(planes, start, combine);
    if (planes.count == 2) fold_planes<2>(planes, start, combine);
    if (planes.count == 1) fold_planes<1>(planes, start, combine);
  }

  template <int64_t Count, class Start, class Combine>
  void fold_planes(Planes planes, Start start, Combine combine) const {
    const Tap* tap = taps_.data();
    for (const int64_t end : ends_) {
      T totals[Count];
      for (int64_t i = 0; i < Count; ++i) totals[i] = start(planes.to[i * planes.to_stride]);
      for (; tap != taps_.data() + end; ++tap) {
#pragma GCC unroll 4
        for (int64_t i = 0; i < Count; ++i) {
          totals[i] = combine(totals[i], planes.from[i * planes.from_stride + tap->offset] * tap->weight);
        }
      }
#pragma GCC unroll 4
      for (int64_t i = 0; i < Count; ++i) planes.to[i * planes.to_stride] = totals[i];
      planes.to += planes.point_stride;
    }
  }

  std::vector<Tap> taps_;
  /// For each point, where its taps end.
  std::vector<int64_t> ends_;
  /// Where the latest point's taps begin.
  int64_t first_ = 0;
};

}  // namespace ortolan::impl::cpu
