#pragma once

#include "compute/vectorized.h"

namespace ortolan::impl::compute {

/// Fills `count` words, each with two int16: an element of `low` and one of `high`, both less `zero_point(index)`.
/// Without `high`, the upper halves are 0. Call it within `vectorized`.
template <class Byte, class ZeroPoint>
void pair_up(const Byte* low, const Byte* high, ZeroPoint zero_point, int64_t count, uint32_t* words) {
  auto* const halves = reinterpret_cast<int16_t*>(words);
  const Byte* const second = high != nullptr ? high : low;
  const int16_t mask = high != nullptr ? -1 : 0;
  ORTOLAN_INDEPENDENT
  for (int64_t i = 0; i < count; ++i) {
    const int16_t zero = zero_point(i);
    halves[2 * i] = static_cast<int16_t>(low[i] - zero);
    halves[2 * i + 1] = static_cast<int16_t>((second[i] - zero) & mask);
  }
}

}  // namespace ortolan::impl::compute
