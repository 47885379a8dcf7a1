// Rotates rows and rounds them to integers.

#include <cmath>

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
/// The channels that one Hadamard matrix of order 16 mixes lie a vector apart, or half of a 512-bit one, so that it
/// takes next to no shuffles. This is how many those of all lanes are.
constexpr int64_t kStride = HWY_MIN(kLanes, 8);
constexpr int64_t kLongestRun = 16 * kStride;

template <int Vectors, class Load>
HWY_INLINE void rotate_run(const Load& load, float* to) {
  Vector x[Vectors];
  ORTOLAN_UNROLL
  for (int64_t i = 0; i < Vectors; ++i) {
    x[i] = load(i * kLanes);
#if HWY_TARGET == HWY_AVX3
    const Vector signs = hn::IfThenElse(hn::FirstN(Tag(), kStride), hn::Set(Tag(), 1), hn::Set(Tag(), -1));
    x[i] = hn::MulAdd(x[i], signs, hn::ConcatLowerUpper(Tag(), x[i], x[i]));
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

/// The value of one integer step in a group of rotated channels.
template <int Bits>
HWY_INLINE float step_of(const float* group, int64_t count, const CodeLimits& limits) {
  constexpr int64_t kTurn = 8 * kTurnBytes / Bits;
  const hn::Full128<float> quarter;
  Vector largest = hn::Zero(Tag());
  Vector squares = hn::Zero(Tag());
  auto partial_squares = hn::Zero(quarter);
  for (const float* turn = group; turn < group + count; turn += kTurn) {
    Vector own = hn::Zero(Tag());
    Vector most = hn::Zero(Tag());
    ORTOLAN_UNROLL
    for (int64_t i = 0; i < kTurn; i += kLanes) {
      const Vector x = hn::LoadU(Tag(), turn + i);
      own = i == 0 ? hn::Mul(x, x) : hn::MulAdd(x, x, own);
      most = i == 0 ? hn::Abs(x) : hn::Max(most, hn::Abs(x));
    }
    largest = hn::Max(largest, most);
    squares = hn::Add(squares, own);
    if (Bits == 8 && limits.norm > 0) {
      const auto by_byte = add_blocks(Tag(), own);
      partial_squares = hn::Max(partial_squares, hn::Add(by_byte, hn::Shuffle2301(by_byte)));
    }
  }
  const float size = max_of_lanes(largest);
  const float all_squares = sum_of_lanes(squares);
  if (std::isnan(all_squares) || std::isinf(size)) return NAN;
  float step = HWY_MAX(size / limits.largest, 0x1p-120F);
  if (limits.norm > 0) {
    // Where the squares overflow or vanish, the largest element bounds the norm.
    const bool are_squares_sound = size > 0x1p-45F && size < 0x1p45F;
    const float norm = Bits == 8 ? std::sqrt(max_of_lanes(partial_squares)) : std::sqrt(all_squares);
    step = HWY_MAX(step, are_squares_sound ? norm / limits.norm : size * ((Bits == 8 ? 4 : 12) / limits.norm));
  }
  if (limits.pair > 0) {
    for (int64_t i = 0; i < count; i += kLanes) {
      const Vector x = hn::LoadU(Tag(), group + i);
      largest = hn::Max(largest, hn::Abs(hn::Add(x, hn::Shuffle2301(x))));
    }
    step = HWY_MAX(step, max_of_lanes(largest) / limits.pair);
  }
  return step;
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

/// A few rows are measured before any is rounded, so that nothing waits for a square root or a division.
template <int Bits>
HWY_NOINLINE HWY_FLATTEN void round_rows_to(const float* rows, int64_t stride, int64_t count, const float* factors,
                                            const RotatedLayout layout, const CodeLimits limits, std::byte* to) {
  const int64_t width = layout.padded_channels;
  const int64_t at_once = HWY_MAX(1024 / width, 1);
  const Scratch<float> rotated(at_once * width);
  const auto for_each_group = [&](int64_t first, const auto& visit) HWY_ATTR {
    for (int64_t row = first; row < HWY_MIN(first + at_once, count); ++row) {
      std::byte* const codes = to + row * layout.row_bytes();
      auto* step = reinterpret_cast<float*>(codes + layout.code_bytes());
      for (int64_t k = 0; k < width; k += kGroupChannels)
        visit(row, k, HWY_MIN(kGroupChannels, width - k), &rotated[(row - first) * width + k], *step++,
              codes + k * Bits / 8);
    }
  };
  for (int64_t first = 0; first < count; first += at_once) {
    for_each_group(first, [&](int64_t row, int64_t k, int64_t size, float* group, float& step, std::byte*) HWY_ATTR {
      const float* from = rows + row * stride + k;
      if (k + size > layout.channels) {
        for (int64_t i = 0; i < size; i += kLanes)
          hn::StoreU(load_first(Tag(), from + i, std::clamp<int64_t>(layout.channels - k - i, 0, kLanes)), Tag(),
                     group + i);
        from = group;
      }
      rotate([&](int64_t i) HWY_ATTR { return hn::Mul(hn::LoadU(Tag(), from + i), hn::LoadU(Tag(), factors + k + i)); },
             0, size, group);
      step = step_of<Bits>(group, size, limits);
    });
    for_each_group(first, [&](int64_t, int64_t, int64_t size, const float* group, float step, std::byte* codes)
                              HWY_ATTR { store_codes<Bits>(group, size, step, limits.offset, codes); });
  }
}

}  // namespace

void round_rows(const float* rows, int64_t stride, int64_t count, const float* factors, const RotatedLayout& layout,
                const CodeLimits& limits, std::byte* to) {
  (layout.code_size == 1 ? round_rows_to<8> : round_rows_to<16>)(rows, stride, count, factors, layout, limits, to);
}

void rotate_group(float* group, int64_t count) {
  rotate([=](int64_t i) HWY_ATTR { return hn::LoadU(Tag(), group + i); }, 0, count, group);
}

float rotation_gain(int64_t channel, int64_t count) {
  int64_t run = kLongestRun;
  while (channel >= count / run * run) run /= 2;
  return std::sqrt(static_cast<float>(run) / kStride);
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void round_rows(const float* rows, int64_t stride, int64_t count, const float* factors, const RotatedLayout& layout,
                const CodeLimits& limits, std::byte* to) {
  ORTOLAN_SIMD(round_rows)(rows, stride, count, factors, layout, limits, to);
}

void rotate_group(float* group, int64_t count) { ORTOLAN_SIMD(rotate_group)(group, count); }

float rotation_gain(int64_t channel, int64_t count) { return ORTOLAN_SIMD(rotation_gain)(channel, count); }

}  // namespace ortolan::impl::compute
#endif
