// The dot products of bytes on each target. Include after <hwy/highway.h>.

#if defined(ORTOLAN_COMPUTE_MATRIX_INT8_DOT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOLAN_COMPUTE_MATRIX_INT8_DOT_INL_H_
#undef ORTOLAN_COMPUTE_MATRIX_INT8_DOT_INL_H_
#else
#define ORTOLAN_COMPUTE_MATRIX_INT8_DOT_INL_H_
#endif

#include <hwy/highway.h>

#include <cstring>

#include "compute/lanes-inl.h"
#include "compute/matrix/float/tile-inl.h"
#include "compute/matrix/int8/dot.h"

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

/// In each word, the sum of the products of its halves. Except on x86, each product has to fit 16 bits.
HWY_INLINE Words sum_of_products(Halves a, Halves b) {
#ifdef ORTOLAN_X86
  return {ORTOLAN_X86(madd_epi16)(a.raw, b.raw)};
#else
  const Words products = hn::BitCast(WordTag(), hn::Mul(a, b));
  return hn::Add(hn::ShiftRight<16>(products), hn::ShiftRight<16>(hn::ShiftLeft<16>(products)));
#endif
}

/// The same for words of any two 16-bit numbers, modulo 2^32.
HWY_INLINE Words sum_of_wide_products(Words a, Words b) {
#ifdef ORTOLAN_X86
  return {ORTOLAN_X86(madd_epi16)(a.raw, b.raw)};
#else
  const int16x8_t left = vreinterpretq_s16_s32(a.raw);
  const int16x8_t right = vreinterpretq_s16_s32(b.raw);
  return Words(vpaddq_s32(vmull_s16(vget_low_s16(left), vget_low_s16(right)), vmull_high_s16(left, right)));
#endif
}

HWY_INLINE Words sum_of_halves(Words halves) {
#if HWY_ARCH_ARM_A64
  return Words(vpaddlq_s16(hn::BitCast(HalfTag(), halves).raw));
#else
  return sum_of_products(hn::BitCast(HalfTag(), halves), hn::Set(HalfTag(), 1));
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

/// Likewise for the halves of the words, modulo 2^16.
HWY_INLINE Words accumulated_halves(Words sum, Words term) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  asm volatile("vpaddw %1, %0, %0" : "+v"(sum.raw) : "vm"(term.raw));
  return sum;
#else
  return hn::BitCast(WordTag(), hn::Add(hn::BitCast(HalfTag(), sum), hn::BitCast(HalfTag(), term)));
#endif
}

struct Factors {
  Halves even_a, odd_a, even_w, odd_w;
};

/// Of unsigned bytes `a` and signed bytes `w`.
HWY_INLINE Factors widened(Words a, Words w) {
  const auto left = hn::BitCast(hn::RebindToUnsigned<HalfTag>(), a);
  const Halves right = hn::BitCast(HalfTag(), w);
  return {hn::And(hn::BitCast(HalfTag(), left), hn::Set(HalfTag(), 0xff)),
          hn::BitCast(HalfTag(), hn::ShiftRight<8>(left)), hn::ShiftRight<8>(hn::ShiftLeft<8>(right)),
          hn::ShiftRight<8>(right)};
}

/// In each half, the sum of two products of unsigned bytes `a` and signed bytes `w`, which has to fit.
HWY_INLINE Halves sums_of_pairs(Words a, Words w) {
#ifdef ORTOLAN_X86
  return {ORTOLAN_X86(maddubs_epi16)(a.raw, w.raw)};
#else
  const Factors factors = widened(a, w);
  return hn::Add(hn::Mul(factors.even_a, factors.even_w), hn::Mul(factors.odd_a, factors.odd_w));
#endif
}

/// `partial + sums_of_pairs(a, w)`, modulo 2^16.
HWY_INLINE Halves with_pairs(Halves partial, Words a, Words w) {
  return hn::BitCast(HalfTag(),
                     accumulated_halves(hn::BitCast(WordTag(), partial), hn::BitCast(WordTag(), sums_of_pairs(a, w))));
}

/// A `Dot` adds to each sum the four products of a word of unsigned bytes `a` and one of signed bytes `w`.
struct Widened {
  static constexpr int kRows = kTileSums / 3;

  HWY_INLINE static Words add(Words sum, Words a, Words w) {
    const Factors factors = widened(a, w);
    sum = accumulated(sum, sum_of_products(factors.even_a, factors.even_w));
    return accumulated(sum, sum_of_products(factors.odd_a, factors.odd_w));
  }
};

/// For factors whose sums of pairs fit 16 bits.
struct Paired {
  static constexpr int kRows = kTileSums / 2 - 1;

  HWY_INLINE static Words add(Words sum, Words a, Words w) {
    return accumulated(sum, sum_of_halves(hn::BitCast(WordTag(), sums_of_pairs(a, w))));
  }
};

// These two need `has_dot_product`, and are in assembly since the compiler's target lacks the instructions.

/// `sum` plus the four products of bytes in each word. Those of `a` are unsigned on x86, and signed on Arm.
HWY_INLINE Words with_byte_products(Words sum, [[maybe_unused]] Words a, [[maybe_unused]] Words w) {
#if HWY_TARGET == HWY_AVX3
  asm volatile("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(w.raw));
#elif HWY_TARGET == HWY_AVX2
  asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(w.raw));
#elif HWY_ARCH_ARM_A64
  asm(
#ifndef __ARM_FEATURE_DOTPROD
      ".arch armv8.2-a+dotprod\n\t"
#endif
      "sdot %0.4s, %1.16b, %2.16b"
      : "+w"(sum.raw)
      : "w"(a.raw), "w"(w.raw));
#endif
  return sum;
}

/// `sum + sum_of_wide_products(a, w)`, on x86 alone.
HWY_INLINE Words with_wide_products(Words sum, [[maybe_unused]] Words a, [[maybe_unused]] Words w) {
#if HWY_TARGET == HWY_AVX3
  asm volatile("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(w.raw));
#elif HWY_TARGET == HWY_AVX2
  asm volatile("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(w.raw));
#endif
  return sum;
}

struct Native {
  static constexpr int kRows = kTileSums / 2;

  HWY_INLINE static Words add(Words sum, Words a, Words w) {
    if (HWY_ARCH_X86 == 0) a = hn::Xor(a, hn::BitCast(WordTag(), hn::Set(hn::ScalableTag<uint8_t>(), 0x80)));
    return with_byte_products(sum, a, w);
  }
};

/// The sums of some rows and one panel, in registers.
template <int Rows>
struct SumTile {
  Words sums[Rows][kPanelVectors];

  // NOLINTNEXTLINE(modernize-use-equals-default): on NEON, GCC would compile a defaulted one for the wrong target.
  HWY_INLINE SumTile() {}

  /// Calls `visit(sum, row, vector)`.
  template <class Visit>
  HWY_INLINE void for_each(const Visit& visit) {
    ORTOLAN_UNROLL
    for (int i = 0; i < Rows * kPanelVectors; ++i) {
      visit(sums[i / kPanelVectors][i % kPanelVectors], i / kPanelVectors, i % kPanelVectors);
    }
  }

  HWY_INLINE void load(const int32_t* from, int64_t stride) {
    for_each([=](Words& sum, int64_t row, int64_t v)
                 HWY_ATTR { sum = hn::LoadU(WordTag(), from + row * stride + v * kLanes); });
  }
  HWY_INLINE void store(int32_t* to, int64_t stride) {
    for_each([=](Words& sum, int64_t row, int64_t v)
                 HWY_ATTR { hn::StoreU(sum, WordTag(), to + row * stride + v * kLanes); });
  }

  /// As the rows of `product` from `first` on.
  HWY_INLINE void start(const PanelProduct& product, int64_t first) {
    load(product.starts, 0);
    for (const UpcomingLines& lines : product.upcoming) {
      if (lines.first == nullptr) continue;
      const std::byte* line = lines.first + first * lines.row_stride;
      ORTOLAN_UNROLL
      for (int row = 0; row < Rows; ++row, line += lines.row_stride) __builtin_prefetch(line, 0, 2);
    }
  }

  /// Calls `visit(row, vector, left, right)` with each row's word at `a`, and each vector of words at `panel`.
  template <class Visit>
  HWY_INLINE static void for_each_product(const uint8_t* a, int64_t stride, const int32_t* panel, const Visit& visit) {
    Words right[kPanelVectors];
    ORTOLAN_UNROLL
    for (int v = 0; v < kPanelVectors; ++v) right[v] = in_register(hn::Load(WordTag(), panel + v * kLanes));
    ORTOLAN_UNROLL
    for (int row = 0; row < Rows; ++row) {
      int32_t word = 0;
      std::memcpy(&word, a + row * stride, sizeof(word));
      const Words left = in_register(hn::Set(WordTag(), word));
      ORTOLAN_UNROLL
      for (int v = 0; v < kPanelVectors; ++v) visit(row, v, left, right[v]);
    }
  }

  template <class Dot>
  HWY_INLINE void add_word(const uint8_t* a, int64_t stride, const int32_t* panel) {
    for_each_product(a, stride, panel, [this](int row, int v, Words left, Words right) HWY_ATTR {
      sums[row][v] = Dot::add(sums[row][v], left, right);
    });
  }
};

}  // namespace ortolan::impl::compute::HWY_NAMESPACE::dot
HWY_AFTER_NAMESPACE();

#endif
