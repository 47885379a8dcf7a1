#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>

#include "base/cpu.h"

namespace ortolan::impl {

/// Counts the threads that are in calls. One that has just left still counts, since it is likely to be back before a
/// worker could make use of its core.
class alignas(kCacheLine) Callers {
 public:
  void enter() { present_.fetch_add(1, std::memory_order_relaxed); }

  void leave() {
    const int before = present_.fetch_sub(1, std::memory_order_relaxed);
    if (before == 1 || before < lately()) return;
    recent_.store(before, std::memory_order_relaxed);
    forget_at_.store(Clock::now() + kMemory, std::memory_order_relaxed);
  }

  int count() { return std::max(present_.load(std::memory_order_relaxed), lately()); }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr Clock::duration kMemory = std::chrono::milliseconds(2);

  int lately() {
    const int recent = recent_.load(std::memory_order_relaxed);
    if (recent == 0 || Clock::now() < forget_at_.load(std::memory_order_relaxed)) return recent;
    recent_.store(0, std::memory_order_relaxed);
    return 0;
  }

  std::atomic<int> present_{0};
  std::atomic<int> recent_{0};
  std::atomic<Clock::time_point> forget_at_{};
};

}  // namespace ortolan::impl
