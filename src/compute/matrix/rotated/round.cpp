// Rotates rows and rounds them to integers.

#include <cmath>
#include <limits>

#include "compute/matrix/rotated/layout.h"
#include "compute/simd.h"
#define HWY_TARGET_INCLUDE "compute/matrix/rotated/round.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/matrix/float/tile-inl.h"
#include "compute/vector_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
constexpr int64_t kLanes = kLanesOf<Tag>;
/// A Hadamard matrix of order 32 mixes two lanes of 16 vectors, or of 16 halves of 512-bit ones, which takes few
/// shuffles.
constexpr int64_t kStride = HWY_MIN(kLanes, 8);
constexpr int64_t kLongestRun = 16 * kStride;

[[maybe_unused]] HWY_INLINE Vector swapped_halves(Vector x) { return hn::ConcatLowerUpper(Tag(), x, x); }

/// In each block of 128 bits, the sum of all the blocks.
HWY_INLINE Vector add_across_blocks(Vector x) {
  if constexpr (kLanes > 4) x = hn::Add(x, swapped_halves(x));
#if HWY_TARGET == HWY_AVX3
  x = hn::Add(x, hn::SwapAdjacentBlocks(x));
#endif
  return x;
}

template <int Vectors, class Load>
HWY_INLINE void rotate_run(const Load& load, float* to) {
  HWY_ALIGN static constexpr float kPairSigns[] = {1, 1, -1, -1};
  Vector x[Vectors];
  ORTOLAN_UNROLL
  for (int64_t i = 0; i < Vectors; ++i) {
    x[i] = load(i * kLanes);
    x[i] = hn::MulAdd(x[i], hn::LoadDup128(Tag(), kPairSigns), hn::Shuffle1032(x[i]));
#if HWY_TARGET == HWY_AVX3
    const Vector signs = hn::IfThenElse(hn::FirstN(Tag(), kStride), hn::Set(Tag(), 1), hn::Set(Tag(), -1));
    x[i] = hn::MulAdd(x[i], signs, swapped_halves(x[i]));
#endif
  }
  ORTOLAN_UNROLL
  for (int distance = 1; distance < Vectors; distance *= 2) {
    ORTOLAN_UNROLL
    for (int i = 0; i < Vectors; ++i) {
      if ((i & distance) != 0) continue;
      const Vector sum = hn::Add(x[i], x[i + distance]);
      // As a multiply-add, which has the same bits and runs on other units than the addition.
      x[i + distance] = hn::NegMulAdd(x[i + distance], hn::Set(Tag(), 1), x[i]);
      x[i] = sum;
    }
  }
  ORTOLAN_UNROLL
  for (int64_t i = 0; i < Vectors; ++i) hn::StoreU(x[i], Tag(), to + i * kLanes);
}

/// In runs of the largest powers of two that fit.
template <int64_t Run = kLongestRun, class Load>
HWY_INLINE void rotate(const Load& load, int64_t first, int64_t count, float* to) {
  for (; first + Run <= count; first += Run)
    rotate_run<Run / kLanes>([&](int64_t i) HWY_ATTR { return load(first + i); }, to + first);
  if constexpr (Run > 16) {
    if (first < count) rotate<Run / 2>(load, first, count, to);
  }
}

/// The limits as factors on sums of squares.
struct InverseLimits {
  explicit InverseLimits(const CodeLimits& limits)
      : largest(of(limits.largest)), norm(of(limits.norm)), pair(of(limits.pair)) {}

  static float of(float limit) { return limit > 0 ? 1 / (limit * limit) : 0; }

  float largest, norm, pair;
};

/// The square of the least step that keeps a group of rotated channels within the limits. Where norms are limited too,
/// that of two channels stands in for the larger.
template <int Bits>
HWY_INLINE float squared_step(const float* group, int64_t count, const InverseLimits& limits) {
  constexpr int64_t kTurn = 8 * kTurnBytes / Bits;
  const auto at = [](const float* from) HWY_ATTR { return hn::LoadU(Tag(), from); };
  Vector largest = hn::Zero(Tag());
  if (Bits == 8 && limits.norm == 0) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i += 2 * kLanes)
      largest = hn::Max(largest, hn::Max(hn::Abs(at(group + i)), hn::Abs(at(group + i + kLanes))));
    return max_of_lanes(hn::Mul(largest, largest)) * limits.largest;
  }
  Vector norms = hn::Zero(Tag());
#pragma GCC unroll 4
  for (int64_t first = 0; first < count; first += kTurn) {
    const float* const turn = group + first;
    Vector own = hn::Zero(Tag());
    ORTOLAN_UNROLL
    for (int64_t i = 0; i < kTurn; i += 2 * kLanes) {
      Vector squares = hn::Mul(at(turn + i), at(turn + i));
      if constexpr (kTurn > kLanes) squares = hn::MulAdd(at(turn + i + kLanes), at(turn + i + kLanes), squares);
      largest = hn::Max(largest, squares);
      own = i == 0 ? squares : hn::Add(own, squares);
    }
    if constexpr (Bits == 16) {
      norms = hn::Add(norms, own);
    } else {
      own = add_across_blocks(own);
      norms = hn::Max(norms, hn::Add(own, hn::Shuffle2301(own)));
    }
  }
  if constexpr (Bits == 16) norms = hn::SumOfLanes(Tag(), norms);
  Vector most = hn::Max(hn::Mul(largest, hn::Set(Tag(), limits.largest)), hn::Mul(norms, hn::Set(Tag(), limits.norm)));
  for (int64_t i = 0; Bits == 8 && limits.pair > 0 && i < count; i += kLanes) {
    const Vector pairs = hn::Add(at(group + i), hn::Shuffle2301(at(group + i)));
    most = hn::Max(most, hn::Mul(hn::Mul(pairs, pairs), hn::Set(Tag(), limits.pair)));
  }
  return max_of_lanes(most);
}

/// For a group whose squares overflow or vanish.
template <int Bits>
HWY_NOINLINE float extreme_step(const float* group, int64_t count, const InverseLimits& limits, bool is_huge) {
  const float factor = is_huge ? 0x1p-70F : 0x1p70F;
  HWY_ALIGN float scaled[kGroupChannels];
  for (int64_t i = 0; i < count; i += kLanes)
    hn::Store(hn::Mul(hn::LoadU(Tag(), group + i), hn::Set(Tag(), factor)), Tag(), scaled + i);
  return HWY_MAX(std::sqrt(squared_step<Bits>(scaled, count, limits)) / factor, 0x1p-120F);
}

template <int Bits>
HWY_INLINE void store_codes(const float* from, int64_t count, float step, int32_t offset, std::byte* to) {
  const Vector factor = hn::Set(Tag(), 1 / step);
#if HWY_TARGET == HWY_AVX2
  // Narrowing a whole turn together crosses the halves of a register once.
  const auto halves = [&](const float* at) HWY_ATTR {
    return _mm256_packs_epi32(_mm256_cvtps_epi32(hn::Mul(hn::LoadU(Tag(), at), factor).raw),
                              _mm256_cvtps_epi32(hn::Mul(hn::LoadU(Tag(), at + kLanes), factor).raw));
  };
#pragma GCC unroll 2
  for (const float* const end = from + count; from < end; from += 8 * kTurnBytes / Bits, to += kTurnBytes) {
    const __m256i codes =
        Bits == 16 ? _mm256_permute4x64_epi64(halves(from), 0xd8)
                   : _mm256_add_epi8(_mm256_permutevar8x32_epi32(_mm256_packs_epi16(halves(from), halves(from + 16)),
                                                                 _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)),
                                     _mm256_set1_epi8(static_cast<char>(offset)));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), codes);
  }
#else
  using Code = std::conditional_t<Bits == 8, uint8_t, uint16_t>;
  const hn::Rebind<Code, Tag> codes;
  // Adding this rounds to nearest even, and leaves the integer in the low bits.
  const Vector rounder = hn::Set(Tag(), 0x1.8p23F + static_cast<float>(offset));
  for (int64_t i = 0; i < count; i += kLanes) {
    const auto words =
        hn::BitCast(hn::RebindToUnsigned<Tag>(), hn::MulAdd(hn::LoadU(Tag(), from + i), factor, rounder));
    hn::StoreU(hn::TruncateTo(codes, words), codes, reinterpret_cast<Code*>(to) + i);
  }
#endif
}

HWY_INLINE float weighted_sum(const float* x, const float* weights, int64_t count) {
  return sum_of_lanes(fold_vectors(
      Tag(), 0, count, hn::Zero(Tag()),
      [&](Vector sum, auto at) HWY_ATTR { return hn::MulAdd(at.load(x), at.load(weights), sum); },
      [](Vector a, Vector b) HWY_ATTR { return hn::Add(a, b); }));
}

/// One group of one row, on its way.
struct Group {
  int64_t row;
  int64_t first;
  /// With the padding.
  int64_t size;
  float* rotated;
  float* step;
  std::byte* codes;
};

/// Each step runs over a few rows before the next begins. Otherwise the core would wait for each group's long path from
/// its first load to its square root.
template <int Bits>
HWY_NOINLINE HWY_FLATTEN void round_rows_to(const float* rows, int64_t stride, int64_t count,
                                            const ChannelFactors factors, const RotatedLayout layout,
                                            const CodeLimits limits, std::byte* to) {
  const int64_t width = layout.padded_channels;
  const int64_t at_once = HWY_MAX(1024 / width, 1);
  const InverseLimits inverse(limits);
  const Scratch<float> rotated(at_once * width);
  const auto mean_of = [&](int64_t row) -> float& {
    return *reinterpret_cast<float*>(to + row * layout.row_bytes() + layout.mean_offset());
  };
  for (int64_t first = 0; first < count; first += at_once) {
    const int64_t end = HWY_MIN(first + at_once, count);
    const auto for_each_group = [&](const auto& visit) HWY_ATTR {
      for (int64_t row = first; row < end; ++row) {
        std::byte* const codes = to + row * layout.row_bytes();
        auto* step = reinterpret_cast<float*>(codes + layout.code_bytes());
        for (int64_t k = 0; k < width; k += kGroupChannels)
          visit(Group{row, k, HWY_MIN(kGroupChannels, width - k), &rotated[(row - first) * width + k], step++,
                      codes + k * Bits / 8});
      }
    };
    for (int64_t row = first; row < end; ++row) {
      const float mean =
          factors.shares != nullptr ? weighted_sum(rows + row * stride, factors.shares, layout.channels) : 0;
      // An infinite mean would give each result the sign of its column's sum, which may be the wrong one.
      mean_of(row) = std::isinf(mean) ? std::numeric_limits<float>::quiet_NaN() : mean;
    }
    for_each_group([&](const Group& group) HWY_ATTR {
      const float* from = rows + group.row * stride + group.first;
      for (int64_t i = 0; i < group.size; i += kPanelColumns) __builtin_prefetch(from + at_once * stride + i);
      if (const int64_t given = layout.channels - group.first; given < group.size) {
        for (int64_t i = 0; i < group.size; i += kLanes)
          hn::StoreU(load_first(Tag(), from + i, std::clamp<int64_t>(given - i, 0, kLanes)), Tag(), group.rotated + i);
        from = group.rotated;
      }
      const auto balanced =
          [from, by = factors.factors + group.first, mean = hn::Set(Tag(), mean_of(group.row))](int64_t i)
              HWY_ATTR { return hn::Mul(hn::Sub(hn::LoadU(Tag(), from + i), mean), hn::LoadU(Tag(), by + i)); };
      rotate(balanced, 0, group.size, group.rotated);
    });
    for_each_group([&](const Group& group) HWY_ATTR {
      *group.step = HWY_LIKELY(group.size == kGroupChannels)
                        ? squared_step<Bits>(group.rotated, kGroupChannels, inverse)
                        : squared_step<Bits>(group.rotated, group.size, inverse);
    });
    for_each_group([&](const Group& group) HWY_ATTR {
      const float square = *group.step;
      *group.step = HWY_LIKELY(square > 0x1p-110F && square < 0x1p110F)
                        ? std::sqrt(square)
                        : extreme_step<Bits>(group.rotated, group.size, inverse, square > 1);
    });
    for_each_group([&](const Group& group) HWY_ATTR {
      store_codes<Bits>(group.rotated, group.size, *group.step, limits.offset, group.codes);
    });
  }
}

}  // namespace

void round_rows(const float* rows, int64_t stride, int64_t count, const ChannelFactors& factors,
                const RotatedLayout& layout, const CodeLimits& limits, std::byte* to) {
  (layout.code_size == 1 ? round_rows_to<8> : round_rows_to<16>)(rows, stride, count, factors, layout, limits, to);
}

void rotate_group(float* group, int64_t count) {
  rotate([=](int64_t i) HWY_ATTR { return hn::LoadU(Tag(), group + i); }, 0, count, group);
}

float rotation_gain(int64_t channel, int64_t count) {
  int64_t run = kLongestRun;
  while (channel >= count / run * run) run /= 2;
  return std::sqrt(static_cast<float>(2 * run) / kStride);
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void round_rows(const float* rows, int64_t stride, int64_t count, const ChannelFactors& factors,
                const RotatedLayout& layout, const CodeLimits& limits, std::byte* to) {
  ORTOLAN_SIMD(round_rows)(rows, stride, count, factors, layout, limits, to);
}

void rotate_group(float* group, int64_t count) { ORTOLAN_SIMD(rotate_group)(group, count); }

float rotation_gain(int64_t channel, int64_t count) { return ORTOLAN_SIMD(rotation_gain)(channel, count); }

}  // namespace ortolan::impl::compute
#endif
