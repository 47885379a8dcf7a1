#include "parallel/spin.h"

#include "base/cpu.h"
#include "parallel/foresight.h"

namespace ortolan::impl {

bool spin_for_news(const std::atomic<uint32_t>& announcements, uint32_t seen,
                   std::chrono::steady_clock::time_point deadline) {
  while (std::chrono::steady_clock::now() < deadline) {
    for (int spin = 0; spin < 64; ++spin) {
      if (announcements.load(std::memory_order_relaxed) != seen) return true;
      if (!fetch_foreseen()) spin_pause();
    }
  }
  return false;
}

}  // namespace ortolan::impl
