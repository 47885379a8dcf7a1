#pragma once

#include <algorithm>
#include <functional>

#include "base/check_cancelled.h"

namespace ortolan::impl::cpu {

/// Calls `arrange(less)` for an algorithm on `count` items, such as a sort. If that may take long, the comparison that
/// it is given checks for cancellation. `cost` is the most work in one comparison.
template <class Less, class Arrange>
void arrange_cancellably(int64_t count, const Less& less, int64_t cost, const Arrange& arrange) {
  if (count * cost <= kWorkBetweenChecks) return arrange(less);
  Progress progress;
  arrange([&](const auto& a, const auto& b) {
    progress.add(cost);
    return less(a, b);
  });
}

/// `std::sort`, in pieces between which the call can be cancelled. `cost` is as above.
template <class Iterator, class Less = std::less<>>
void sort_cancellably(Iterator first, Iterator last, const Less& less = {}, int64_t cost = 1) {
  const int64_t longest_piece = std::max<int64_t>(4 * kWorkBetweenChecks / (cost + 15), 2);
  while (last - first > longest_piece) {
    const Iterator middle = first + (last - first) / 2;
    arrange_cancellably(last - first, less, cost + 8,
                        [&](const auto& checked) { std::nth_element(first, middle, last, checked); });
    sort_cancellably(first, middle, less, cost);
    check_cancelled();
    first = middle;
  }
  std::sort(first, last, less);
}

}  // namespace ortolan::impl::cpu
