#pragma once

#include <cstdint>
#include <type_traits>

#include "compute/target.h"

/// Before a loop in which no turn reads what another writes.
#ifdef __clang__
#define ORTOLAN_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define ORTOLAN_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace ortolan::impl::compute {

#ifdef __x86_64__
template <class Loop>
[[gnu::target("avx2,fma"), gnu::flatten]] auto with_avx2(Loop loop) {
  return loop();
}
#endif

/// Runs a plain loop that the compiler vectorises, compiled for wider vectors than the baseline's if the CPU has them.
/// Its bits are the same either way. Capture by value, or each store may be taken to change the captures.
template <class Loop>
auto vectorized(Loop loop) {
#ifdef __x86_64__
  if (current_target() != Target::Sse4) return with_avx2(loop);
#endif
  return loop();
}

/// Calls `body(length)`, with a constant for the lengths of points and colours, so that a loop along one is unrolled.
template <class Body>
void with_short_length(int64_t length, Body body) {
  if (length == 2) return body(std::integral_constant<int64_t, 2>());
  if (length == 3) return body(std::integral_constant<int64_t, 3>());
  if (length == 4) return body(std::integral_constant<int64_t, 4>());
  body(length);
}

}  // namespace ortolan::impl::compute
