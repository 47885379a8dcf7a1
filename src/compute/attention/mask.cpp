#include "compute/attention/mask.h"

#include <algorithm>
#include <cmath>

#include "compute/attention/kernels.h"
#include "compute/simd.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/attention/mask.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/attention/attention-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {

void flags_to_bias(const uint8_t* flags, int64_t count, float* bias) {
  const hn::RebindToSigned<FloatTag> words;
  const hn::Rebind<uint8_t, FloatTag> bytes;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const auto dropped = hn::Eq(hn::PromoteTo(words, hn::LoadU(bytes, flags + i)), hn::Zero(words));
    hn::StoreU(hn::IfThenElseZero(hn::RebindMask(kTag, dropped), hn::Set(kTag, kMinusInfinity)), kTag, bias + i);
  }
  for (; i < count; ++i) bias[i] = flags[i] != 0 ? 0 : kMinusInfinity;
}

bool are_zeros(const float* bias, int64_t count) {
  const Floats bits = fold_vectors(
      kTag, 0, count, hn::Zero(kTag), [=](Floats seen, auto at) HWY_ATTR { return hn::Or(seen, at.load(bias)); },
      [](Floats a, Floats b) HWY_ATTR { return hn::Or(a, b); });
  return hn::AllTrue(kTag, hn::Eq(bits, hn::Zero(kTag)));
}

MaskGap find_gap(const float* bias, int64_t count) {
  // Exporters mask with -10000 or less. A narrower gap, as in a position bias, would seldom pass the proof.
  constexpr float kLeastGap = 9000;
  // Twice the distance at which a weight rounds to zero.
  constexpr double kVanishing = 210;
  const auto larger = [](Floats a, Floats b) HWY_ATTR { return hn::Max(a, b); };
  const auto largest = [&](const auto& term) HWY_ATTR {
    return max_of_lanes(fold_vectors(
        kTag, 0, count, hn::Set(kTag, kMinusInfinity),
        [&](Floats most, auto at) HWY_ATTR { return larger(most, at.padded(term(at.load(bias)), kMinusInfinity)); },
        larger));
  };
  const float peak = largest([](Floats v) HWY_ATTR { return nan_as_infinity(v); });
  if (peak == kInfinity) return {};
  const float least = -largest([](Floats v) HWY_ATTR { return hn::Neg(v); });
  if (least != kMinusInfinity && peak - least < kLeastGap) return {};
  const float cutoff = largest([=](Floats v) HWY_ATTR {
    const auto is_hidden = hn::Ge(hn::Sub(hn::Set(kTag, peak), v), hn::Set(kTag, kLeastGap));
    return hn::IfThenElse(is_hidden, v, hn::Set(kTag, kMinusInfinity));
  });
  if (cutoff == kMinusInfinity) return {cutoff, 1e37F};
  // A score and its mask are rounded as they are added, and so is the bound on the scores.
  const double rounding = 0x1p-22 * std::max(std::abs(peak), std::abs(cutoff));
  return {cutoff, static_cast<float>(0.49 * (double{peak} - cutoff - rounding - kVanishing))};
}

HWY_FLATTEN float largest_norm(const float* rows, int64_t count, int64_t stride, int64_t size) {
  const hn::Full128<float> four;
  auto most = hn::Zero(four);
  for (int64_t first = 0; first < count; first += 4) {
    Tile<1, 4> squares;
    squares.clear();
    for_each_vector(kTag, 0, size, [&](auto at) HWY_ATTR {
      ORTOLAN_UNROLL
      for (int64_t i = 0; i < 4; ++i) {
        const Floats x = at.load(rows + (std::min(first + i, count - 1) * stride));
        add_product(squares.sums[0][i], x, x);
      }
    });
    most = hn::Max(most, nan_as_infinity(sums_of_lanes(squares.sums[0])));
  }
  // What underflowed is less than this.
  return std::sqrt(max_of_lanes(most) + (static_cast<float>(size) * std::numeric_limits<float>::min()));
}

KeyRange unmasked_range(const float* bias, int64_t first, int64_t count, MaskGap gap) {
  const auto all_hidden = [=](int64_t from) HWY_ATTR {
    return hn::AllTrue(kTag, hn::Le(hn::LoadU(kTag, bias + from), hn::Set(kTag, gap.cutoff)));
  };
  int64_t begin = 0;
  int64_t end = count;
  while (end - begin >= kLanes && all_hidden(end - kLanes)) end -= kLanes;
  while (end > begin && gap.hides(bias[end - 1])) --end;
  while (end - begin >= kLanes && all_hidden(begin)) begin += kLanes;
  while (end > begin && gap.hides(bias[begin])) ++begin;
  return {first + begin, first + end, gap, !are_zeros(bias + begin, end - begin)};
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void flags_to_bias(const uint8_t* flags, int64_t count, float* bias) {
  ORTOLAN_SIMD(flags_to_bias)(flags, count, bias);
}

bool are_zeros(const float* bias, int64_t count) { return ORTOLAN_SIMD(are_zeros)(bias, count); }

MaskGap find_gap(const float* bias, int64_t count) { return ORTOLAN_SIMD(find_gap)(bias, count); }

float largest_norm(const float* rows, int64_t count, int64_t stride, int64_t size) {
  return ORTOLAN_SIMD(largest_norm)(rows, count, stride, size);
}

KeyRange unmasked_range(const float* bias, int64_t first, int64_t count, MaskGap gap) {
  return ORTOLAN_SIMD(unmasked_range)(bias, first, count, gap);
}

}  // namespace ortolan::impl::compute
#endif
