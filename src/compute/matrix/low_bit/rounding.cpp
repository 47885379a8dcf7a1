#include "compute/matrix/low_bit/rounding.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "compute/matrix/int8/dot.h"
#include "compute/matrix/kernel.h"
#include "compute/simd.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/matrix/low_bit/rounding.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/matrix/int8/dot-inl.h"
#include "compute/matrix/low_bit/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

using namespace low_bit;

constexpr hn::ScalableTag<int16_t> kHalves;
using Halves = hn::Vec<hn::ScalableTag<int16_t>>;

constexpr int kMostRows = std::min(8, kTileSums * 2 / 3 / kPanelVectors);
/// In words.
constexpr int64_t kPairFetchDistance = 384;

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

/// Each half takes at most 16 products of at most 15 * 127, so nothing is widened until the group ends.
struct InHalves {
  HWY_INLINE static Words add(Words sum, Words codes, Words bytes) {
    auto raw = hn::Add(hn::BitCast(kHalves, sum), multiply_pairs(hn::BitCast(kHalves, codes), bytes)).raw;
#ifdef __x86_64__
    // Keeps GCC from gathering an unrolled loop's products first, for which there are no registers.
    asm volatile("" : "+v"(raw));
#endif
    return hn::BitCast(kWords, Halves{raw});
  }

  HWY_INLINE static Words total(Words sum, const RoundedGroup& /*group*/) { return dot::sum_of_halves(sum); }
};

/// With VNNI or Arm's dotprod, which takes 128 from each code.
struct InWords {
  HWY_INLINE static Words add(Words sum, Words codes, Words bytes) { return dot::Native::add(sum, codes, bytes); }

  HWY_INLINE static Words total(Words sum, const RoundedGroup& group) {
    return HWY_ARCH_ARM_A64 != 0 ? hn::Add(sum, hn::ShiftLeft<7>(hn::ConvertTo(kWords, hn::Set(kFloats, group.sum))))
                                 : sum;
  }
};

/// The exact products of a group of some rows with some panels. Codes of 8 bits are multiplied one nibble at a time.
template <int Bits, class Dot, int Rows, int Vectors>
struct GroupSums {
  /// How many codes a byte holds.
  static constexpr int kPlanes = 8 / Bits;
  static constexpr int kNibbles = Bits == 8 ? 2 : 1;
  /// The activations that go with one line of codes.
  static constexpr int64_t kLineDepth = 32 / Bits;

  Words sums[kNibbles][Rows][Vectors];

  HWY_INLINE void clear() {
    ORTOLAN_UNROLL
    for (int i = 0; i < kNibbles * Rows * Vectors; ++i) {
      sums[i / (Rows * Vectors)][i / Vectors % Rows][i % Vectors] = hn::Zero(kWords);
    }
  }

  /// `lines` has one for each panel.
  HWY_INLINE void add_line(const int8_t* a, int64_t a_row_stride, const uint32_t* const* lines) {
    const Words mask = hn::Set(kWords, Bits == 2 ? 0x03030303 : 0x0f0f0f0f);
    Words packed[Vectors];
    ORTOLAN_UNROLL
    for (int64_t v = 0; v < Vectors; ++v)
      packed[v] = load_words(lines[v / kPanelVectors] + (v % kPanelVectors * kTileLanes));
    ORTOLAN_UNROLL
    for (int part = 0; part < kPlanes * kNibbles; ++part) {
      const int bit = part * std::min(Bits, 4);
      Words codes[Vectors];
      ORTOLAN_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        codes[v] = hn::And(bit == 0 ? packed[v] : hn::ShiftRightSame(packed[v], bit), mask);
      }
      ORTOLAN_UNROLL
      for (int64_t row = 0; row < Rows; ++row) {
        int32_t four = 0;
        std::memcpy(&four, a + (row * a_row_stride) + (part / kNibbles * sizeof(four)), sizeof(four));
        const Words bytes = hn::Set(kWords, four);
        ORTOLAN_UNROLL
        for (int v = 0; v < Vectors; ++v) {
          sums[part % kNibbles][row][v] = Dot::add(sums[part % kNibbles][row][v], codes[v], bytes);
        }
      }
    }
  }

  /// `total` plus the group's share of one vector of the product.
  HWY_INLINE Floats added_to(Floats total, int64_t row, int64_t v, const RoundedGroup& group, Floats scales,
                             Floats zero_points) const {
    Words sum = Dot::total(sums[0][row][v], group);
    if constexpr (kNibbles == 2) sum = hn::Add(sum, hn::ShiftLeft<4>(Dot::total(sums[1][row][v], group)));
    return with_group(total, sum, group, scales, zero_points);
  }
};

template <int Bits, class Dot, int Rows>
void multiply_tile(const RoundedRows& a, const BlockPanel& panel, const float* bias, float* c, int64_t c_row_stride) {
  using Sums = GroupSums<Bits, Dot, Rows, kPanelVectors>;
  const int64_t count = a.group_count;
  const int64_t size = a.group_size;
  const int block_shift = block_shift_of(a, panel);
  const int8_t* bytes = a.bytes;
  const uint32_t* line = panel.codes;
  HWY_ALIGN float totals[Rows][kPanelColumns] = {};
  for (int64_t group = 0; group < count; ++group) {
    Sums sums;
    sums.clear();
    for (const int8_t* end = bytes + size; bytes != end; bytes += Sums::kLineDepth, line += kPanelColumns) {
      __builtin_prefetch(line + kFetchDistance);
      sums.add_line(bytes, count * size, &line);
    }
    const int64_t block = group >> block_shift;
    ORTOLAN_UNROLL
    for (int64_t v = 0; v < kPanelVectors; ++v) {
      const int64_t at = v * kTileLanes;
      const Floats scales = load_at(panel.scales, (block * kPanelColumns) + at);
      const Floats zero_points = hn::LoadU(kFloats, panel.zero_points + (block * panel.zero_point_stride) + at);
      ORTOLAN_UNROLL
      for (int64_t row = 0; row < Rows; ++row) {
        const Floats total = hn::Load(kFloats, totals[row] + at);
        hn::Store(sums.added_to(total, row, v, a.groups[(row * count) + group], scales, zero_points), kFloats,
                  totals[row] + at);
      }
    }
  }
  for (int64_t row = 0; row < Rows; ++row, c += c_row_stride) {
    for (int64_t at = 0; at < kPanelColumns; at += kTileLanes)
      store_total(hn::Load(kFloats, totals[row] + at), bias, c, at);
  }
}

/// Nothing is shared between rows here, so every instruction counts: a group is one straight run of code.
template <int Bits, class Dot, class Scale>
void multiply_pair(const RoundedRows& a, const std::array<BlockPanel, 2>& panels, const float* bias, float* c,
                   int64_t distance) {
  constexpr int kVectors = 2 * kPanelVectors;
  using Sums = GroupSums<Bits, Dot, 1, kVectors>;
  const int block_shift = block_shift_of(a, panels[0]);
  const int8_t* bytes = a.bytes;
  const uint32_t* lines[] = {panels[0].codes, panels[1].codes};
  Tile<1, kVectors> totals;
  totals.clear();
  for (int64_t group = 0; group < a.group_count; ++group) {
    Sums sums;
    sums.clear();
    ORTOLAN_UNROLL
    for (int64_t k = 0; k < kLargestGroup; k += Sums::kLineDepth, bytes += Sums::kLineDepth) {
      sums.add_line(bytes, 0, lines);
      ORTOLAN_UNROLL
      for (const uint32_t*& line : lines) {
        __builtin_prefetch(line + kPairFetchDistance);
        line += kPanelColumns;
      }
    }
    const int64_t block = group >> block_shift;
    totals.for_each([&](Floats& total, int64_t, int64_t column) HWY_ATTR {
      const BlockPanel& panel = panels[column / kPanelColumns];
      const int64_t at = column % kPanelColumns;
      const Scale* scales = reinterpret_cast<const Scale*>(panel.scales.data) + (block * kPanelColumns) + at;
      if (at == 0) __builtin_prefetch(scales + (kPairFetchDistance / 4));
      total = sums.added_to(total, 0, column / kTileLanes, a.groups[group], load_widened(scales),
                            hn::LoadU(kFloats, panel.zero_points + (block * panels[0].zero_point_stride) + at));
    });
  }
  totals.for_each([&](Floats& total, int64_t, int64_t column) HWY_ATTR {
    store_total(total, bias, c, (column / kPanelColumns * distance) + (column % kPanelColumns));
  });
}

template <int Bits, class Dot = InHalves>
auto pair_routine(ElementType scales) {
  if (scales == ElementType::Float32) return multiply_pair<Bits, Dot, float>;
  return scales == ElementType::Float16 ? multiply_pair<Bits, Dot, hwy::float16_t>
                                        : multiply_pair<Bits, Dot, hwy::bfloat16_t>;
}

template <int Bits, class Dot = InHalves>
void multiply_tiles(const RoundedRows& a, int64_t rows, const BlockPanel& panel, const float* bias, float* c,
                    int64_t stride) {
  int64_t row = 0;
  for (; row + kMostRows <= rows; row += kMostRows) {
    multiply_tile<Bits, Dot, kMostRows>(a.from(row), panel, bias, c + (row * stride), stride);
  }
  // Batched decoding has a few rows, which should share the unpacking of the codes too.
  constexpr int kFewRows = std::min(kMostRows, 4);
  for (; row < rows; row += kFewRows) {
    with_constant<kFewRows>(rows - row, [&]<int Rows>() HWY_ATTR {
      multiply_tile<Bits, Dot, Rows>(a.from(row), panel, bias, c + (row * stride), stride);
    });
  }
}

}  // namespace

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

template <bool HasDotProduct>
void multiply_rounded(const RoundedRows& a, int64_t rows, const BlockPanel& panel, const float* bias, float* c,
                      int64_t c_row_stride) {
  const int bits = panel.weights->bits;
  if (HasDotProduct) return multiply_tiles<4, InWords>(a, rows, panel, bias, c, c_row_stride);
  const auto multiply = bits == 4 ? multiply_tiles<4> : bits == 2 ? multiply_tiles<2> : multiply_tiles<8>;
  multiply(a, rows, panel, bias, c, c_row_stride);
}

template <bool HasDotProduct>
void multiply_rounded_pair(const RoundedRows& a, const std::array<BlockPanel, 2>& panels, const float* bias, float* c,
                           int64_t distance) {
  const int bits = panels[0].weights->bits;
  if (HasDotProduct) return pair_routine<4, InWords>(panels[0].scales.type)(a, panels, bias, c, distance);
  const auto routine = bits == 4 ? pair_routine<4> : bits == 2 ? pair_routine<2> : pair_routine<8>;
  routine(panels[0].scales.type)(a, panels, bias, c, distance);
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void round_row(const float* row, const BlockWeights& weights, const RoundedRows& to) {
  ORTOLAN_SIMD(round_row)(row, weights, to);
}

template <bool HasDotProduct>
constexpr RoundingKernel kRounding{
    .bits = HasDotProduct ? 4 : 0,
    .multiply_panel =
        [](const RoundedRows& a, int64_t rows, const BlockPanel& panel, const float* bias, float* c, int64_t stride) {
          ORTOLAN_SIMD(multiply_rounded<HasDotProduct>)(a, rows, panel, bias, c, stride);
        },
    .multiply_pair =
        [](const RoundedRows& a, const std::array<BlockPanel, 2>& panels, const float* bias, float* c,
           int64_t distance) { ORTOLAN_SIMD(multiply_rounded_pair<HasDotProduct>)(a, panels, bias, c, distance); }};

void add_rounding_kernels(MatrixKernels& kernels) {
  kernels.push_back({"rounding_dot_product", kRounding<true>, has_dot_product});
  kernels.push_back({"rounding_acc16", kRounding<false>});
}

}  // namespace ortolan::impl::compute
#endif
