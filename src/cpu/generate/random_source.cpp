#include "cpu/generate/random_source.h"

#include <bit>
#include <chrono>
#include <random>

namespace ortolan::impl::cpu {
namespace {

uint64_t choose_seed(NodeInfo& node, RandomSource::SeedType type) {
  if (node.has("seed")) {
    return type == RandomSource::SeedType::Integer ? node.integer("seed")
                                                   : std::bit_cast<uint32_t>(node.number("seed"));
  }
  std::random_device device;
  const uint64_t high = device();
  return high << 32 | device();
}

}  // namespace

RandomSource::RandomSource(NodeInfo& node, SeedType type) : seeded_(node.has("seed")), keys_(choose_seed(node, type)) {}

RandomNumbers RandomSource::next_call() const {
  const uint64_t key = keys_.bits(calls_.fetch_add(1, std::memory_order_relaxed));
  if (seeded_) return RandomNumbers(key);
  // The clock keeps apart the workers that a server forks after loading its model.
  return RandomNumbers(key ^ static_cast<uint64_t>(std::chrono::steady_clock::now().time_since_epoch().count()));
}

}  // namespace ortolan::impl::cpu
