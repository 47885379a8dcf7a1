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

/// `std::sort`, which can be cancelled.
template <class Iterator, class Less = std::less<>>
void sort_cancellably(Iterator first, Iterator last, const Less& less = {}, int64_t cost = 1) {
  arrange_cancellably(last - first, less, cost + 16, [&](const auto& checked) { std::sort(first, last, checked); });
}

}  // namespace ortolan::impl::cpu
