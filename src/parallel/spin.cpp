#include "parallel/spin.h"

#include "base/cpu.h"

namespace ortolan::impl {
namespace {

thread_local bool (*idle_hook)() = nullptr;

}  // namespace

void set_idle_hook(bool (*hook)()) { idle_hook = hook; }

void spin_once() {
  if (idle_hook == nullptr || !idle_hook()) spin_pause();
}

bool spin_until_changed(const std::atomic<uint32_t>& epoch, uint32_t seen,
                        std::chrono::steady_clock::time_point deadline) {
  while (std::chrono::steady_clock::now() < deadline) {
    for (int spin = 0; spin < 64; ++spin) {
      if (epoch.load(std::memory_order_relaxed) != seen) return true;
      spin_once();
    }
  }
  return false;
}

}  // namespace ortolan::impl
