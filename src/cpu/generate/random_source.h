#pragma once

#include <atomic>
#include <limits>

#include "provider/node_info.h"

namespace ortolan::impl::cpu {

/// The random numbers of one call. Each is a function of its position (SplitMix64), so threads may draw them in any
/// order.
class RandomNumbers {
 public:
  explicit RandomNumbers(uint64_t key) : key_(key) {}

  uint64_t bits(uint64_t position) const {
    uint64_t x = key_ + (position + 1) * 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }

  /// In [0, 1).
  template <class T>
  T uniform(int64_t position) const {
    constexpr int kDigits = std::numeric_limits<T>::digits;
    return static_cast<T>(static_cast<int64_t>(bits(position) >> (64 - kDigits))) /
           static_cast<T>(int64_t{1} << kDigits);
  }

 private:
  uint64_t key_;
};

/// Gives each call of a node its own numbers: with a `seed` attribute, the same ones in every session.
class RandomSource {
 public:
  /// Dropout's seed is an integer, and every other a float.
  enum class SeedType : uint8_t { Float, Integer };

  explicit RandomSource(NodeInfo& node, SeedType type = SeedType::Float);

  /// Safe to call from several threads.
  RandomNumbers next_call() const;

 private:
  bool seeded_;
  RandomNumbers keys_;
  mutable std::atomic<uint64_t> calls_ = 0;
};

}  // namespace ortolan::impl::cpu
