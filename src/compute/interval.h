#pragma once

#include <algorithm>

#include "base/checked.h"

namespace ortolan::impl::compute {

/// The numbers `begin` to `end`-1.
struct Interval {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
  /// At most `count` of them, from `first` on.
  Interval from(int64_t first, int64_t count) const { return {first, std::min(end, first + count)}; }

  /// One of `parts` that are as equal as can be, and lie multiples of `unit` from the beginning.
  Interval part(int64_t index, int64_t parts, int64_t unit = 1) const {
    if (parts == 1) return *this;
    const int64_t units = ceil_div(size(), unit);
    return {begin + units * index / parts * unit, std::min(end, begin + units * (index + 1) / parts * unit)};
  }
};

/// Calls `visit(row, part)` for each row of this length that the `items`, numbered through all rows, reach into.
template <class Visit>
void for_each_row_part(Interval items, int64_t length, Visit visit) {
  for (int64_t row = items.begin / length; row * length < items.end; ++row) {
    visit(row, Interval{std::max<int64_t>(items.begin - row * length, 0), std::min(items.end - row * length, length)});
  }
}

}  // namespace ortolan::impl::compute
