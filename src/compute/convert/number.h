#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

namespace ortolan::impl::compute {

/// One native number as another, by the rules of `convert`.
template <class To, class From>
To convert_number(From number) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    // The largest integer may round up to a power of two, which is out of range as well.
    constexpr auto kTop = static_cast<From>(Limits::max());
    if (std::is_signed_v<To> && std::abs(number) < kTop) return static_cast<To>(number);
    if (number >= kTop) return Limits::max();
    if (number > static_cast<From>(Limits::min())) return static_cast<To>(number);
    return std::isnan(number) ? To{0} : Limits::min();
  } else {
    return static_cast<To>(number);
  }
}

}  // namespace ortolan::impl::compute
