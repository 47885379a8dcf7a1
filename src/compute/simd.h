#pragma once

// A source file with vector code includes this first, and is then compiled once for each target:
//
//     #include "compute/simd.h"
//     #define HWY_TARGET_INCLUDE "compute/this_file.cpp"
//     #include <hwy/foreach_target.h>
//     #include <hwy/highway.h>
//
//     HWY_BEFORE_NAMESPACE();
//     namespace ortolan::impl::compute::HWY_NAMESPACE { void scale(float* x, int64_t count) { ... } }
//     HWY_AFTER_NAMESPACE();
//
//     #if HWY_ONCE
//     namespace ortolan::impl::compute { void scale(float* x, int64_t count) { ORTOLAN_SIMD(scale)(x, count); } }
//     #endif
//
// Ortolan chooses the target itself, so it needs Highway's headers and not its library.

#include "compute/target.h"

#ifdef __x86_64__

#define HWY_DISABLE_PCLMUL_AES
#define HWY_DISABLED_TARGETS (~(HWY_SSE4 | HWY_AVX2 | HWY_AVX3))
#define HWY_COMPILE_ALL_ATTAINABLE

/// The function `name` of the current target.
#define ORTOLAN_SIMD(name)                              \
  (current_target() == Target::Avx2     ? &N_AVX2::name \
   : current_target() == Target::Avx512 ? &N_AVX3::name \
                                        : &N_SSE4::name)

#else

// SVE's vectors have no size, so they cannot be members of a tile.
#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#define ORTOLAN_SIMD(name) (&HWY_STATIC_DISPATCH(name))

#endif
