#pragma once

#include <algorithm>
#include <cstdint>

namespace ortolan::impl {

/// Throws `Cancelled` if the call that this thread works for should stop. It takes a few nanoseconds. `Threads` call
/// it before each chunk; a loop that may run for long inside one chunk calls it too, mostly through what follows.
void check_cancelled();

/// The work between two checks, in elements that a simple vector loop touches: a few milliseconds.
inline constexpr std::int64_t kWorkBetweenChecks = std::int64_t{1} << 22;

/// Counts the work of a loop with short or uneven steps, and checks for cancellation now and then.
class Progress {
 public:
  void add(std::int64_t work) {
    left_ -= work;
    if (left_ > 0) [[likely]]
      return;
    left_ = kWorkBetweenChecks;
    check_cancelled();
  }

 private:
  std::int64_t left_ = kWorkBetweenChecks;
};

/// Calls `body(begin, end)` on ranges that cover 0..count-1 in order, and checks for cancellation between them. `cost`
/// is the work in one item.
template <class Body>
[[gnu::always_inline]] inline void for_ranges_cancellably(std::int64_t count, std::int64_t cost, const Body& body) {
  const std::int64_t length = std::max<std::int64_t>(kWorkBetweenChecks / std::max<std::int64_t>(cost, 1), 1);
  for (std::int64_t begin = 0; begin < count; begin += length) {
    if (begin > 0) check_cancelled();
    body(begin, std::min(begin + length, count));
  }
}

/// The same, with `body(index)` for each item.
template <class Body>
[[gnu::always_inline]] inline void for_each_cancellably(std::int64_t count, std::int64_t cost, const Body& body) {
  for_ranges_cancellably(count, cost, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) body(i);
  });
}

}  // namespace ortolan::impl
