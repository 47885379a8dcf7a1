#pragma once

#include <atomic>
#include <chrono>

namespace ortolan::impl {

/// Longer than the serial gaps inside a call, since waking a sleeper costs tens of microseconds.
inline constexpr std::chrono::steady_clock::duration kLongestSpin = std::chrono::microseconds(250);

/// Waits without sleeping until `announcements` is no longer `seen`. Returns false if the deadline comes first.
bool spin_for_news(const std::atomic<uint32_t>& announcements, uint32_t seen,
                   std::chrono::steady_clock::time_point deadline);

}  // namespace ortolan::impl
