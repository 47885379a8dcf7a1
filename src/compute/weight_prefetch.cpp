#include "compute/weight_prefetch.h"

#include <cstddef>
#include <cstdint>
#include <utility>

#include "base/cpu.h"
#include "compute/tuning.h"
#include "parallel/spin.h"

namespace ortolan::impl::compute {
namespace {

constexpr int kSlotBits = 11;
constexpr int64_t kStep = 4 * kCacheLine;

/// The streams that followed the weights of each hash. A collision only wastes some prefetches.
using Successors = std::array<std::array<const void*, 2>, size_t{1} << kSlotBits>;

struct Prefetcher {
  const void* weights = nullptr;
  /// In bytes of each stream.
  int64_t fetched = 0;
  int64_t limit = 0;
  /// On the heap: a preloaded library's thread-local data is taken from every thread's stack, however small that is.
  Successors* successors = nullptr;

  std::array<const void*, 2>& successor() const {
    constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    return (*successors)[reinterpret_cast<uintptr_t>(weights) * kGoldenRatio >> (64 - kSlotBits)];
  }
};

thread_local Prefetcher prefetcher;

/// Apart from the prefetcher, which a call from a later destructor may still use.
struct AtThreadExit {
  ~AtThreadExit() { delete std::exchange(prefetcher, {}).successors; }
};

bool prefetch_some() {
  Prefetcher& own = prefetcher;
  if (own.fetched >= own.limit || own.successor()[0] == nullptr) return false;
  for (const void* start : own.successor()) {
    for (int64_t i = 0; i < kStep; i += kCacheLine)
      __builtin_prefetch(static_cast<const std::byte*>(start) + own.fetched + i, 0, 2);
  }
  own.fetched += kStep;
  return true;
}

}  // namespace

void record_weight_read(const void* weights, std::array<const void*, 2> starts) {
  Prefetcher& own = prefetcher;
  if (own.weights == weights) return;
  if (own.successors == nullptr) {
    thread_local const AtThreadExit kAtExit;
    own.successors = new Successors();
    own.limit = tuning().l2_bytes * 3 / 16;  // Both streams stay in the L2 cache, with space left for the job.
    set_idle_hook(prefetch_some);
  }
  own.successor() = starts;
  own.weights = weights;
  own.fetched = 0;
}

}  // namespace ortolan::impl::compute
