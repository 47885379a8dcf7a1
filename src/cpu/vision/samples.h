#pragma once

#include <vector>

#include "base/checked.h"

namespace ortolan::impl::cpu {

/// Points that lie between pixels, each a weighted sum of a few. They are worked out once and read from every channel.
template <class T>
class Samples {
 public:
  void clear() {
    taps_.clear();
    ends_.clear();
  }

  /// Begins the next point, as the pixel at offset 0 times `weight`.
  void begin_point(T weight) {
    ends_.push_back(static_cast<int64_t>(taps_.size()) + 1);
    taps_.push_back({0, weight});
  }

  struct Tap {
    int64_t offset;
    T weight;
  };

  /// Spreads the latest point along one more axis: each of its taps becomes one for each of these, of which there may
  /// be none.
  void spread(const Tap* taps, int64_t count) {
    const int64_t first = ends_.size() > 1 ? ends_[ends_.size() - 2] : 0;
    const int64_t before = ends_.back() - first;
    ends_.back() = first + before * count;
    if (count > 1) taps_.resize(ends_.back());
    for (int64_t i = before - 1; i >= 0; --i) {
      const Tap outer = taps_[first + i];
      for (int64_t k = 0; k < count; ++k) {
        taps_[first + i * count + k] = {outer.offset + taps[k].offset, outer.weight * taps[k].weight};
      }
    }
    taps_.resize(ends_.back());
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

  /// For each plane and point, folds the weighted pixels into `initial` with `combine`.
  template <class Combine>
  void fold(Planes planes, T initial, Combine combine) const {
    constexpr int64_t kAtOnce = 4;
    for (; planes.count >= kAtOnce; advance(planes, kAtOnce)) fold_planes<kAtOnce>(planes, initial, combine);
    for (; planes.count > 0; advance(planes, 1)) fold_planes<1>(planes, initial, combine);
  }

  void sum(const Planes& planes) const {
    fold(planes, 0, [](T a, T b) { return a + b; });
  }

 private:
  static void advance(Planes& planes, int64_t count) {
    planes.from += count * planes.from_stride;
    planes.to += count * planes.to_stride;
    planes.count -= count;
  }

  template <int64_t Count, class Combine>
  void fold_planes(Planes planes, T initial, Combine combine) const {
    const Tap* tap = taps_.data();
    for (const int64_t end : ends_) {
      T totals[Count];
      for (T& total : totals) total = initial;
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
};

}  // namespace ortolan::impl::cpu
