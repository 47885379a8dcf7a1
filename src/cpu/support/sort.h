#pragma once

#include <algorithm>
#include <functional>

#include "base/check_cancelled.h"

namespace ortolan::impl::cpu {

/// `std::sort`, in pieces between which the call can be cancelled.
template <class Iterator, class Less = std::less<>>
void sort_cancellably(Iterator first, Iterator last, const Less& less = {}) {
  constexpr int kLongestPiece = 1 << 20;
  while (last - first > kLongestPiece) {
    check_cancelled();
    const Iterator middle = first + (last - first) / 2;
    std::nth_element(first, middle, last, less);
    sort_cancellably(first, middle, less);
    first = middle;
  }
  std::sort(first, last, less);
}

}  // namespace ortolan::impl::cpu
