// The dot products of bytes on each target. Include after <hwy/highway.h>.

#if defined(ORTOLAN_COMPUTE_INT8_DOT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOLAN_COMPUTE_INT8_DOT_INL_H_
#undef ORTOLAN_COMPUTE_INT8_DOT_INL_H_
#else
#define ORTOLAN_COMPUTE_INT8_DOT_INL_H_
#endif

#include <hwy/highway.h>

#include "compute/gemm/tile-inl.h"
#include "compute/lanes-inl.h"

#undef ORTOLAN_X86
#if HWY_TARGET == HWY_AVX3
#define ORTOLAN_X86(name) _mm512_##name
#elif HWY_TARGET == HWY_AVX2
#define ORTOLAN_X86(name) _mm256_##name
#elif HWY_TARGET == HWY_SSE4
#define ORTOLAN_X86(name) _mm_##name
#endif

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE::dot {

using WordTag = hn::ScalableTag<int32_t>;
using HalfTag = hn::ScalableTag<int16_t>;
/// Sums, or else four bytes along the depth for each of them.
using Words = hn::Vec<WordTag>;
using Halves = hn::Vec<HalfTag>;

inline constexpr int64_t kLanes = kLanesOf<WordTag>;
inline constexpr int kPanelVectors = 2;
inline constexpr int64_t kColumns = kPanelVectors * kLanes;

/// In each word, the sum of the products of its halves. Each product fits 16 bits.
HWY_INLINE Words sum_of_products(Halves a, Halves b) {
#ifdef ORTOLAN_X86
  return {ORTOLAN_X86(madd_epi16)(a.raw, b.raw)};
#else
  const Words products = hn::BitCast(WordTag(), hn::Mul(a, b));
  return hn::Add(hn::ShiftRight<16>(products), hn::ShiftRight<16>(hn::ShiftLeft<16>(products)));
#endif
}

/// Left to itself, GCC regroups an unrolled loop's sums, which ends in moves and spills.
HWY_INLINE Words accumulated(Words sum, Words term) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  asm volatile("vpaddd %1, %0, %0" : "+v"(sum.raw) : "v"(term.raw));
  return sum;
#else
  return hn::Add(sum, term);
#endif
}

/// A method adds to each sum the products of `kWords` words of unsigned bytes `a` and of signed bytes `w`.
struct Widened {
  static constexpr int kWords = 1;
  static constexpr int kRows = kTileSums / 3;

  HWY_INLINE static Words add(Words sum, const Words* a, const Words* w) {
    const auto left = hn::BitCast(hn::RebindToUnsigned<HalfTag>(), a[0]);
    const Halves right = hn::BitCast(HalfTag(), w[0]);
    const Halves even = hn::And(hn::BitCast(HalfTag(), left), hn::Set(HalfTag(), 0xff));
    const Halves odd = hn::BitCast(HalfTag(), hn::ShiftRight<8>(left));
    sum = accumulated(sum, sum_of_products(even, hn::ShiftRight<8>(hn::ShiftLeft<8>(right))));
    return accumulated(sum, sum_of_products(odd, hn::ShiftRight<8>(right)));
  }
};

#ifdef ORTOLAN_X86
template <int Count>
struct InHalves {
  static constexpr int kWords = Count;
  static constexpr int kRows = kTileSums / 3;

  HWY_INLINE static Words add(Words sum, const Words* a, const Words* w) {
    Halves pairs{ORTOLAN_X86(maddubs_epi16)(a[0].raw, w[0].raw)};
    if constexpr (Count == 2) pairs = hn::Add(pairs, Halves{ORTOLAN_X86(maddubs_epi16)(a[1].raw, w[1].raw)});
    return accumulated(sum, sum_of_products(pairs, hn::Set(HalfTag(), 1)));
  }
};

using Pairs = InHalves<1>;
using Quads = InHalves<2>;
#else
using Pairs = Widened;
using Quads = Widened;
#endif

/// Written in assembly, since the compiler's target lacks these instructions.
struct Native {
  static constexpr int kWords = 1;
  static constexpr int kRows = kTileSums / 2;

  HWY_INLINE static Words add(Words sum, [[maybe_unused]] const Words* a, [[maybe_unused]] const Words* w) {
#if HWY_TARGET == HWY_AVX3
    asm volatile("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a->raw), "v"(w->raw));
#elif HWY_TARGET == HWY_AVX2
    asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a->raw), "x"(w->raw));
#elif HWY_ARCH_ARM_A64
    const Words shifted = hn::Xor(*a, hn::BitCast(WordTag(), hn::Set(hn::ScalableTag<uint8_t>(), 0x80)));
    asm(
#ifndef __ARM_FEATURE_DOTPROD
        ".arch armv8.2-a+dotprod\n\t"
#endif
        "sdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(shifted.raw), "w"(w->raw));
#endif
    return sum;
  }
};

}  // namespace ortolan::impl::compute::HWY_NAMESPACE::dot
HWY_AFTER_NAMESPACE();

#endif
