#include "compute/tuning.h"

#include "compute/target.h"

namespace ortolan::impl::compute {

const Tuning& tuning() {
  static constexpr Tuning kPlain{32 << 10, 512 << 10, 3};
#ifdef __x86_64__
  // AMD's cores widen on units that would otherwise be idle.
  static constexpr Tuning kAmdAvx2{32 << 10, 512 << 10, INT32_MAX};
  static constexpr Tuning kAmdAvx512{32 << 10, 512 << 10, 48};
  if (__builtin_cpu_is("amd") && current_target() != Target::Sse4)
    return current_target() == Target::Avx2 ? kAmdAvx2 : kAmdAvx512;
#endif
  return kPlain;
}

}  // namespace ortolan::impl::compute
