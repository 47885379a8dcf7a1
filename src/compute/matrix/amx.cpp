#include "compute/matrix/amx.h"

#include "base/cpu.h"
#include "compute/target.h"

namespace ortolan::impl::compute {

#ifdef __x86_64__

namespace {

/// In assembly, since the compiler's target lacks the instructions.
struct Instructions {
  static void configure(const TileConfiguration& configuration) { asm volatile("ldtilecfg %0" : : "m"(configuration)); }
  static void release() { asm volatile("tilerelease"); }

  template <int Tile>
  static void zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(Tile));
  }

  template <int Tile>
  static void load(const void* from, int64_t stride) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(Tile) : "memory");
  }

  template <int Tile>
  static void store(void* to, int64_t stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "i"(Tile) : "memory");
  }

  /// The columns are signed.
  template <int Sums, int Rows, int Columns, bool RowsAreSigned>
  static void multiply() {
    if constexpr (RowsAreSigned) {
      asm volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(Rows), "i"(Columns));
    } else {
      asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(Rows), "i"(Columns));
    }
  }
};

}  // namespace

void add_amx_kernels(MatrixKernels& kernels) {
  Amx<Instructions>::add_kernels(kernels, [] { return current_target() == Target::Avx512 && has(Feature::Amx); });
}

#else

void add_amx_kernels(MatrixKernels& /*kernels*/) {}

#endif

}  // namespace ortolan::impl::compute
