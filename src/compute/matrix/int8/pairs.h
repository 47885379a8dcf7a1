#pragma once

#include "compute/vectorized.h"

namespace ortolan::impl::compute {

/// Fills `count` words, each with two int16: an element of `low` and one of `high`, both less `zero_point(index)`.
/// Without `high`, the upper halves are 0.
template <class Byte, class ZeroPoint>
void pair_up(const Byte* low, const Byte* high, ZeroPoint zero_point, int64_t count, uint32_t* to) {
  vectorized([=] {
    const auto half = [=](const Byte* bytes, int64_t i) {
      return uint32_t{static_cast<uint16_t>(bytes[i] - zero_point(i))};
    };
    if (high == nullptr) {
      ORTOLAN_INDEPENDENT
      for (int64_t i = 0; i < count; ++i) to[i] = half(low, i);
      return;
    }
    ORTOLAN_INDEPENDENT
    for (int64_t i = 0; i < count; ++i) to[i] = half(low, i) | half(high, i) << 16U;
  });
}

}  // namespace ortolan::impl::compute
