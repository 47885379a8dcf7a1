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
};

Tuning tuning_for(const Cpu& cpu, Target target);

/// For this machine and the current target.
const Tuning& tuning();

}  // namespace ortolan::impl::compute
