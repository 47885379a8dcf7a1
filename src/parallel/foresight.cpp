#include "parallel/foresight.h"

#include <cstddef>
#include <cstdint>

namespace ortolan::impl {
namespace {

constexpr int kSlotBits = 11;
constexpr size_t kLine = 64;
constexpr size_t kStep = 4 * kLine;
/// Of each stream. Both stay in the L2 cache.
constexpr size_t kMostBytes = size_t{96} << 10;

struct Foresight {
  const void* weights = nullptr;
  size_t fetched = 0;
  /// What followed the weights of each hash. A collision only wastes some fetches.
  std::array<std::array<const void*, 2>, size_t{1} << kSlotBits> successors{};

  std::array<const void*, 2>& successor() {
    constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    return successors[reinterpret_cast<uintptr_t>(weights) * kGoldenRatio >> (64 - kSlotBits)];
  }
};

thread_local Foresight foresight;

}  // namespace

void note_reading(const void* weights, std::array<const void*, 2> starts) {
  Foresight& own = foresight;
  if (own.weights == weights) return;
  own.successor() = starts;
  own.weights = weights;
  own.fetched = 0;
}

bool fetch_foreseen() {
  Foresight& own = foresight;
  if (own.fetched >= kMostBytes || own.successor()[0] == nullptr) return false;
  for (const void* start : own.successor()) {
    for (size_t i = 0; i < kStep; i += kLine)
      __builtin_prefetch(static_cast<const std::byte*>(start) + own.fetched + i, 0, 2);
  }
  own.fetched += kStep;
  return true;
}

}  // namespace ortolan::impl
