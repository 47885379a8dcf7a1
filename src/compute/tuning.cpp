#include "compute/tuning.h"

#include <algorithm>
#include <array>

#include "base/once.h"

namespace ortolan::impl::compute {
namespace {

/// A size outside `least`..`most` is unknown, or made up by a virtual machine. Then `usual` stands in.
struct CacheLevel {
  Cache CoreKind::* cache;
  int64_t least;
  int64_t usual;
  int64_t most;
};

constexpr CacheLevel kL1{&CoreKind::l1, kLeastL1Bytes, kLeastL1Bytes, 128 << 10};
constexpr CacheLevel kL2{&CoreKind::l2, 128 << 10, 512 << 10, 3 << 20};

/// Any core may run any chunk, so blocks have to fit the smallest share.
int64_t bytes_per_core(const Cpu& cpu, const CacheLevel& level) {
  int64_t smallest = level.most;
  for (const CoreKind& kind : cpu.core_kinds) {
    const Cache& cache = kind.*level.cache;
    const int64_t share = cache.bytes / cache.cores;
    smallest = std::min(smallest, share >= level.least && share <= level.most ? share : level.usual);
  }
  return smallest;
}

int64_t most_widening_tiles(const Cpu& cpu, Target target) {
  // AMD's cores widen on units that would otherwise be idle.
  if (cpu.vendor == Vendor::Amd && target == Target::Avx2) return INT32_MAX;
  if (cpu.vendor == Vendor::Amd && target == Target::Avx512) return 48;
  return 3;
}

/// Zen 3's is measured. The others follow from the units that can multiply and add integers.
double integer_speedup(const Cpu& cpu, Target target) {
  constexpr int kZen3 = 0x19;
  switch (target) {
    case Target::Sse4: return 1.6;
    case Target::Avx2: return cpu.vendor != Vendor::Amd ? 1.25 : cpu.family >= kZen3 ? 1.6 : 1;
    case Target::Avx512: return 1;
    case Target::Neon: return 0.5;
  }
  return 1;
}

}  // namespace

Tuning tuning_for(const Cpu& cpu, Target target) {
  return {.l1_bytes = bytes_per_core(cpu, kL1),
          .l2_bytes = bytes_per_core(cpu, kL2),
          .most_widening_tiles = most_widening_tiles(cpu, target),
          .integer_speedup = integer_speedup(cpu, target)};
}

const Tuning& tuning() {
  const auto& by_target = once([] {
    const Cpu cpu = describe_cpu();
    std::array<Tuning, static_cast<size_t>(Target::Neon) + 1> all{};
    for (size_t i = 0; i < all.size(); ++i) all[i] = tuning_for(cpu, static_cast<Target>(i));
    return all;
  });
  return by_target[static_cast<size_t>(current_target())];
}

}  // namespace ortolan::impl::compute
