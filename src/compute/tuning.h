#pragma once

#include <cstdint>

#include "base/cpu.h"
#include "compute/target.h"

namespace ortolan::impl::compute {

/// All that routines know of the machine besides its instructions. It steers speed alone, never the bits of a result.
struct Tuning {
  /// The bytes of each cache that one thread may count on.
  int64_t l1_bytes;
  int64_t l2_bytes;
  /// Up to this many register tiles, one below the other, each widen 16-bit weights for themselves. More share a copy.
  int64_t most_widening_tiles;
  /// How many times as fast as float32 the products of 16-bit integers are, without an instruction that also adds them.
  double integer_speedup;
};

Tuning tuning_for(const Cpu& cpu, Target target);

/// For arrays whose size is fixed at compile time: no CPU of any target has a smaller L1 data cache.
inline constexpr int64_t kLeastL1Bytes = 32 << 10;

/// The cycles that 16 vectors of byte products take on x86 without VNNI, by the ways of matrix/int8/acc16.h. Only their
/// ratios count, which follow the numbers of instructions. These are Zen 3's.
inline constexpr struct {
  /// In partial sums of each length, and in none.
  int by_length[5] = {13, 14, 16, 20, 34};
  int centred = 15;
  int leaving_centre = 3;
  int paired = 17;
  int widened = 25;
} kAcc16Cycles;

/// For this machine and the current target.
const Tuning& tuning();

}  // namespace ortolan::impl::compute
