#include "compute/low_bit/block_kernels.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "compute/simd.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/low_bit/block_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/gemm/tile-inl.h"
#include "compute/gemm/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
constexpr hn::ScalableTag<int32_t> kWords;
constexpr hn::ScalableTag<int16_t> kHalves;
using Floats = hn::Vec<hn::ScalableTag<float>>;
using Words = hn::Vec<hn::ScalableTag<int32_t>>;
using Halves = hn::Vec<hn::ScalableTag<int16_t>>;

constexpr int kPanelVectors = kPanelColumns / kTileLanes;
constexpr int kMostRows = std::min(8, kTileSums * 2 / 3 / kPanelVectors);
/// In words: far enough ahead to hide the latency of memory.
constexpr int64_t kFetchDistance = 1024;

HWY_INLINE Words load_words(const uint32_t* from) { return hn::LoadU(kWords, reinterpret_cast<const int32_t*>(from)); }

/// The code at `position` along a panel's depth, for the columns from `column` on.
HWY_INLINE Floats code_at(const uint32_t* panel, int bits, int64_t position, int64_t column) {
  const auto bit = static_cast<uint64_t>(position * bits);
  const Words words = load_words(panel + (bit / 32 * kPanelColumns) + column);
  const Words shifted = hn::ShiftRightSame(words, static_cast<int>(bit % 32));
  return hn::ConvertTo(kFloats, hn::And(shifted, hn::Set(kWords, (1 << bits) - 1)));
}

template <class T>
void widen_panel(const std::byte* panels, int64_t panel, int64_t count, float* to) {
  const T* from = reinterpret_cast<const T*>(panels) + (panel * count);
  for (int64_t i = 0; i < count; i += kTileLanes) {
    __builtin_prefetch(from + (3 * count) + i);
    hn::StoreU(load_widened(from + i), kFloats, to + i);
  }
}

void widen_panel(const Panels& panels, int64_t panel, int64_t count, float* to) {
  if (panels.type == ElementType::BFloat16) return widen_panel<hwy::bfloat16_t>(panels.data, panel, count, to);
  if (panels.type == ElementType::Float16) return widen_panel<hwy::float16_t>(panels.data, panel, count, to);
  widen_panel<float>(panels.data, panel, count, to);
}

template <int Bits>
void dequantize_words(const BlockPanel& panel, int64_t first, int64_t count, float* to) {
  constexpr int kPerWord = 32 / Bits;
  const int block_shift = std::countr_zero(static_cast<uint64_t>(panel.weights->block_size));
  const Words mask = hn::Set(kWords, (1 << Bits) - 1);
  const uint32_t* line = panel.codes + (first / kPerWord * kPanelColumns);
  for (int64_t k = first; k < first + count; k += kPerWord, line += kPanelColumns, to += kPerWord * kPanelColumns) {
    __builtin_prefetch(line + kFetchDistance);
    const int64_t block = k >> block_shift;
    for (int64_t column = 0; column < kPanelColumns; column += kTileLanes) {
      const Floats scale = hn::LoadU(kFloats, panel.scales + (block * kPanelColumns) + column);
      const Floats zero = hn::LoadU(kFloats, panel.zero_points + (block * panel.zero_point_stride) + column);
      Words words = load_words(line + column);
      ORTOLAN_UNROLL
      for (int64_t i = 0; i < kPerWord; ++i, words = hn::ShiftRight<Bits>(words)) {
        const Floats code = hn::ConvertTo(kFloats, hn::And(words, mask));
        hn::StoreU(hn::Mul(hn::Sub(code, zero), scale), kFloats, to + (i * kPanelColumns) + column);
      }
    }
  }
}

void dequantize_row(const BlockPanel& panel, int64_t k, float* to) {
  const BlockWeights& weights = *panel.weights;
  const int64_t block = weights.block_of != nullptr ? weights.block_of[k] : k / weights.block_size;
  for (int64_t column = 0; column < kPanelColumns; column += kTileLanes) {
    const Floats scale = hn::LoadU(kFloats, panel.scales + (block * kPanelColumns) + column);
    const Floats zero = hn::LoadU(kFloats, panel.zero_points + (block * panel.zero_point_stride) + column);
    hn::StoreU(hn::Mul(hn::Sub(code_at(panel.codes, weights.bits, k, column), zero), scale), kFloats, to + column);
  }
}

template <int Size>
HWY_INLINE RoundedGroup round_group(const float* from, int8_t* to) {
  // The bits of magnitudes are ordered as the numbers are, with NaN above all.
  Words largest = hn::Zero(kWords);
  ORTOLAN_UNROLL
  for (int i = 0; i < Size; i += kTileLanes) {
    largest = hn::Max(largest, hn::BitCast(kWords, hn::Abs(hn::LoadU(kFloats, from + i))));
  }
  const auto magnitude = std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(kWords, largest)));
  const Floats factor = hn::Set(kFloats, 127 / magnitude);
  const hn::Rebind<int8_t, hn::ScalableTag<int32_t>> bytes;
  Words sum = hn::Zero(kWords);
  ORTOLAN_UNROLL
  for (int i = 0; i < Size; i += kTileLanes) {
    const Words rounded = hn::NearestInt(hn::Mul(hn::LoadU(kFloats, from + i), factor));
    sum = hn::Add(sum, rounded);
    hn::StoreU(hn::DemoteTo(bytes, rounded), bytes, to + i);
  }
  return {magnitude / 127, static_cast<float>(hn::GetLane(hn::SumOfLanes(kWords, sum)))};
}

template <int Size>
void round_groups(const float* row, int64_t depth, const RoundedRows& to) {
  const int64_t whole = depth / Size;
  for (int64_t i = 0; i < whole; ++i) to.groups[i] = round_group<Size>(row + (i * Size), to.bytes + (i * Size));
  if (whole == to.group_count) return;
  float padded[Size] = {};
  std::copy(row + (whole * Size), row + depth, padded);
  to.groups[whole] = round_group<Size>(padded, to.bytes + (whole * Size));
}

/// In each half, the sum of two products of a code below 16 and a signed byte.
HWY_INLINE Halves multiply_pairs(Halves codes, Words bytes) {
#if HWY_TARGET == HWY_AVX3
  return {_mm512_maddubs_epi16(codes.raw, bytes.raw)};
#elif HWY_TARGET == HWY_AVX2
  return {_mm256_maddubs_epi16(codes.raw, bytes.raw)};
#elif HWY_TARGET == HWY_SSE4
  return {_mm_maddubs_epi16(codes.raw, bytes.raw)};
#else
  const int8x16_t a = vreinterpretq_s8_s16(codes.raw);
  const int8x16_t b = vreinterpretq_s8_s32(bytes.raw);
  return Halves(vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b)));
#endif
}

/// In each word, the sum of its halves.
HWY_INLINE Words add_halves(Halves halves) {
#if HWY_TARGET == HWY_AVX3
  return {_mm512_madd_epi16(halves.raw, _mm512_set1_epi16(1))};
#elif HWY_TARGET == HWY_AVX2
  return {_mm256_madd_epi16(halves.raw, _mm256_set1_epi16(1))};
#elif HWY_TARGET == HWY_SSE4
  return {_mm_madd_epi16(halves.raw, _mm_set1_epi16(1))};
#else
  return Words(vpaddlq_s16(halves.raw));
#endif
}

/// Keeps GCC from gathering an unrolled loop's products first, for which there are no registers.
HWY_INLINE void add_now(Halves& sum, Halves term) {
  auto raw = hn::Add(sum, term).raw;
#ifdef __x86_64__
  asm volatile("" : "+v"(raw));
#endif
  sum.raw = raw;
}

/// The exact products of a group with a panel. Each half takes at most 16 products of at most 15 * 127, so nothing is
/// widened until the group ends. Codes of 8 bits are therefore multiplied one nibble at a time.
template <int Bits, int Rows>
struct GroupSums {
  /// How many codes a byte holds.
  static constexpr int kPlanes = 8 / Bits;

  Halves sums[Rows][kPanelVectors];

  HWY_INLINE void multiply(const int8_t* a, int64_t a_row_stride, const uint32_t* line, int64_t lines, int shift) {
    const Halves mask = hn::Set(kHalves, Bits == 2 ? 0x0303 : 0x0f0f);
    ORTOLAN_UNROLL
    for (int i = 0; i < Rows * kPanelVectors; ++i) sums[i / kPanelVectors][i % kPanelVectors] = hn::Zero(kHalves);
    for (const int8_t* end = a + (lines * 4 * kPlanes); a != end; line += kPanelColumns) {
      __builtin_prefetch(line + kFetchDistance);
      ORTOLAN_UNROLL
      for (int plane = 0; plane < kPlanes; ++plane, a += 4) {
        Halves codes[kPanelVectors];
        ORTOLAN_UNROLL
        for (int64_t v = 0; v < kPanelVectors; ++v) {
          const Halves packed = hn::BitCast(kHalves, load_words(line + (v * kTileLanes)));
          const int bit = shift + (plane * Bits);
          codes[v] = hn::And(bit == 0 ? packed : hn::ShiftRightSame(packed, bit), mask);
        }
        add_products(a, a_row_stride, codes);
      }
    }
  }

  HWY_INLINE void add_products(const int8_t* a, int64_t a_row_stride, const Halves* codes) {
    ORTOLAN_UNROLL
    for (int64_t row = 0; row < Rows; ++row) {
      int32_t four = 0;
      std::memcpy(&four, a + (row * a_row_stride), sizeof(four));
      const Words bytes = hn::Set(kWords, four);
      ORTOLAN_UNROLL
      for (int v = 0; v < kPanelVectors; ++v) add_now(sums[row][v], multiply_pairs(codes[v], bytes));
    }
  }
};

template <int Bits, int Rows>
void multiply_strip(const RoundedRows& a, const BlockPanel& panel, const float* bias, float* c, int64_t c_row_stride) {
  const int64_t count = a.group_count;
  const int64_t size = a.group_size;
  const int64_t lines = size * Bits / 32;
  const int block_shift = std::countr_zero(static_cast<uint64_t>(panel.weights->block_size)) -
                          std::countr_zero(static_cast<uint64_t>(size));
  HWY_ALIGN float totals[Rows][kPanelColumns] = {};
  for (int64_t group = 0; group < count; ++group) {
    const int8_t* bytes = a.bytes + (group * size);
    const uint32_t* line = panel.codes + (group * lines * kPanelColumns);
    GroupSums<Bits, Rows> low;
    GroupSums<Bits, Rows> high;
    low.multiply(bytes, count * size, line, lines, 0);
    if constexpr (Bits == 8) high.multiply(bytes, count * size, line, lines, 4);
    const float* scales = panel.scales + ((group >> block_shift) * kPanelColumns);
    const float* zero_points = panel.zero_points + ((group >> block_shift) * panel.zero_point_stride);
    ORTOLAN_UNROLL
    for (int64_t row = 0; row < Rows; ++row) {
      const RoundedGroup& rounded = a.groups[(row * count) + group];
      const Floats row_scale = hn::Set(kFloats, rounded.scale);
      const Floats row_sum = hn::Set(kFloats, rounded.sum);
      ORTOLAN_UNROLL
      for (int64_t v = 0; v < kPanelVectors; ++v) {
        const int64_t at = v * kTileLanes;
        Words sum = add_halves(low.sums[row][v]);
        if constexpr (Bits == 8) sum = hn::Add(sum, hn::ShiftLeft<4>(add_halves(high.sums[row][v])));
        const Floats centred =
            hn::NegMulAdd(row_sum, hn::LoadU(kFloats, zero_points + at), hn::ConvertTo(kFloats, sum));
        const Floats scale = hn::Mul(row_scale, hn::LoadU(kFloats, scales + at));
        hn::Store(hn::MulAdd(centred, scale, hn::Load(kFloats, totals[row] + at)), kFloats, totals[row] + at);
      }
    }
  }
  for (int64_t row = 0; row < Rows; ++row, c += c_row_stride) {
    for (int64_t at = 0; at < kPanelColumns; at += kTileLanes) {
      const Floats total = hn::Load(kFloats, totals[row] + at);
      hn::StoreU(bias != nullptr ? hn::Add(total, hn::LoadU(kFloats, bias + at)) : total, kFloats, c + at);
    }
  }
}

template <int Bits>
void multiply_strips(const RoundedRows& a, int64_t rows, const BlockPanel& panel, const float* bias, float* c,
                     int64_t stride) {
  int64_t row = 0;
  for (; row + kMostRows <= rows; row += kMostRows) {
    multiply_strip<Bits, kMostRows>(a.from(row), panel, bias, c + (row * stride), stride);
  }
  for (; row < rows; ++row) multiply_strip<Bits, 1>(a.from(row), panel, bias, c + (row * stride), stride);
}

}  // namespace

BlockPanel open_panel(const BlockWeights& weights, int64_t panel, float* room) {
  const int64_t count = weights.blocks() * kPanelColumns;
  float* const zero_points = room + count;
  BlockPanel opened{&weights, weights.codes + (panel * weights.stored_codes().column_words() * kPanelColumns), room,
                    zero_points, kPanelColumns};
  widen_panel(weights.scales, panel, count, room);
  if (weights.zero_points.data != nullptr) {
    widen_panel(weights.zero_points, panel, count, zero_points);
  } else if (weights.zero_codes != nullptr) {
    const uint32_t* codes = weights.zero_codes + (panel * weights.stored_zero_codes().column_words() * kPanelColumns);
    for (int64_t i = 0; i < count; i += kTileLanes) {
      hn::StoreU(code_at(codes, weights.bits, i / kPanelColumns, i % kPanelColumns), kFloats, zero_points + i);
    }
  } else {
    std::fill_n(zero_points, kPanelColumns, static_cast<float>(1 << (weights.bits - 1)));
    opened.zero_point_stride = 0;
  }
  return opened;
}

void dequantize_panel(const BlockPanel& panel, int64_t first, int64_t count, float* to) {
  const int bits = panel.weights->bits;
  const int64_t by_words = panel.weights->block_of == nullptr && first % 16 == 0 ? count / 16 * 16 : 0;
  (bits == 4 ? dequantize_words<4> : bits == 2 ? dequantize_words<2> : dequantize_words<8>)(panel, first, by_words, to);
  for (int64_t k = by_words; k < count; ++k) dequantize_row(panel, first + k, to + (k * kPanelColumns));
}

void round_row(const float* row, const BlockWeights& weights, const RoundedRows& to) {
  (to.group_size == 16 ? round_groups<16> : round_groups<32>)(row, weights.depth, to);
  if (weights.bits == 8) return;
  // A shift and a mask take one code from each byte of a word: every second, or every fourth, along the depth.
  static constexpr int8_t kBySeconds[] = {0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15};
  static constexpr int8_t kByFourths[] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  const hn::Full128<int8_t> sixteen;
  const auto order = hn::LoadU(sixteen, weights.bits == 4 ? kBySeconds : kByFourths);
  for (int8_t *at = to.bytes, *end = to.from(1).bytes; at != end; at += 16) {
    hn::StoreU(hn::TableLookupBytes(hn::LoadU(sixteen, at), order), sixteen, at);
  }
}

void multiply_rounded(const RoundedRows& a, int64_t rows, const BlockPanel& panel, const float* bias, float* c,
                      int64_t c_row_stride) {
  const int bits = panel.weights->bits;
  const auto multiply = bits == 4 ? multiply_strips<4> : bits == 2 ? multiply_strips<2> : multiply_strips<8>;
  multiply(a, rows, panel, bias, c, c_row_stride);
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

BlockPanel open_panel(const BlockWeights& weights, int64_t panel, float* room) {
  return ORTOLAN_SIMD(open_panel)(weights, panel, room);
}

void dequantize_panel(const BlockPanel& panel, int64_t first, int64_t count, float* to) {
  ORTOLAN_SIMD(dequantize_panel)(panel, first, count, to);
}

void round_row(const float* row, const BlockWeights& weights, const RoundedRows& to) {
  ORTOLAN_SIMD(round_row)(row, weights, to);
}

void multiply_rounded(const RoundedRows& a, int64_t rows, const BlockPanel& panel, const float* bias, float* c,
                      int64_t c_row_stride) {
  ORTOLAN_SIMD(multiply_rounded)(a, rows, panel, bias, c, c_row_stride);
}

}  // namespace ortolan::impl::compute
#endif
