#include "compute/elementwise/float64.h"

#include <cmath>
#include <numbers>

#include "compute/simd.h"
#define HWY_TARGET_INCLUDE "compute/elementwise/float64.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/vector_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

using Tag = hn::ScalableTag<double>;
using Doubles = hn::Vec<Tag>;

// Adding this rounds a small number to an integer, and leaves in the low bits the exponent field of 2 to that power.
constexpr double kRounder = 0x1.8p52 + 1023;

HWY_INLINE Doubles all(double number) { return hn::Set(Tag(), number); }
HWY_INLINE Doubles nearest_integer(Doubles x) { return hn::Sub(hn::Add(x, all(kRounder)), all(kRounder)); }

HWY_INLINE Doubles power_of_two(Doubles whole) {
  const auto bits = hn::BitCast(hn::RebindToUnsigned<Tag>(), hn::Add(whole, all(kRounder)));
  return hn::BitCast(Tag(), hn::ShiftLeft<52>(bits));
}

/// The terms of Taylor's series of e^r from r^kPower on, over r^kPower. `r2` is r squared.
template <int kPower>
HWY_INLINE Doubles series_from(Doubles r, Doubles r2, double factorial) {
  const Doubles pair = hn::MulAdd(r, all(1 / (factorial * (kPower + 1))), all(1 / factorial));
  if constexpr (kPower == 12) {
    return pair;
  } else {
    return hn::MulAdd(series_from<kPower + 2>(r, r2, factorial * (kPower + 1) * (kPower + 2)), r2, pair);
  }
}

/// e^x = 2^whole * (1 + rest).
struct Exponential {
  Doubles whole;
  Doubles rest;
};

HWY_INLINE Exponential exponential(Doubles x) {
  // The high part has so few bits that its product with any exponent is exact.
  constexpr double kLn2High = 0x1.62e42ffp-1;
  constexpr double kLn2Low = -0x1.718432a1b0e26p-35;
  const Doubles whole = nearest_integer(hn::Mul(x, all(std::numbers::log2e)));
  const Doubles r = hn::NegMulAdd(whole, all(kLn2Low), hn::NegMulAdd(whole, all(kLn2High), x));
  const Doubles r2 = hn::Mul(r, r);
  return {whole, hn::MulAdd(series_from<2>(r, r2, 2), r2, r)};
}

HWY_INLINE Doubles exp(Doubles x) {
  const Exponential e = exponential(at_most(at_least(x, all(-750)), all(710)));
  // In two steps, so that the result may be denormal or infinite.
  const Doubles half = nearest_integer(hn::Mul(e.whole, all(0.5)));
  return hn::Mul(hn::Mul(hn::Add(e.rest, all(1)), power_of_two(half)), power_of_two(hn::Sub(e.whole, half)));
}

HWY_INLINE Doubles tanh(Doubles x) {
  const Exponential e = exponential(hn::Mul(at_most(hn::Abs(x), all(20)), all(2)));
  const Doubles scale = power_of_two(e.whole);
  const Doubles less_one = hn::MulAdd(e.rest, scale, hn::Sub(scale, all(1)));
  return hn::CopySign(hn::Div(less_one, hn::Add(less_one, all(2))), x);
}

/// The terms of the series of sin r (for an odd `kPower`) or cos r from r^kPower on, over r^kPower.
template <int kPower>
HWY_INLINE Doubles alternating_series_from(Doubles r2, double factor) {
  if constexpr (kPower > 16) {
    return all(factor);
  } else {
    return hn::MulAdd(alternating_series_from<kPower + 2>(r2, -factor / ((kPower + 1) * (kPower + 2))), r2,
                      all(factor));
  }
}

/// sin(x + quarter_turns * pi / 2), for an x that is small enough for `kQuarterTurn`.
HWY_INLINE Doubles turned_sine(Doubles x, int quarter_turns) {
  // In parts whose products with up to 2^20 are exact, but for the last.
  constexpr double kQuarterTurn[] = {0x1.921fb544p+0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69, 0x1.b839a252049c1p-104};
  const Doubles turns = nearest_integer(hn::Mul(x, all(2 / std::numbers::pi)));
  Doubles r = x;
  for (const double part : kQuarterTurn) r = hn::NegMulAdd(turns, all(part), r);
  const Doubles r2 = hn::Mul(r, r);
  const Doubles sine = hn::Mul(r, hn::MulAdd(r2, alternating_series_from<3>(r2, -1.0 / 6), all(1)));
  const hn::RebindToUnsigned<Tag> words;
  const auto quadrant = hn::BitCast(words, hn::Add(turns, all(0x1.8p52 + quarter_turns)));
  const auto is_cosine = hn::RebindMask(Tag(), hn::TestBit(quadrant, hn::Set(words, 1)));
  return hn::Xor(hn::IfThenElse(is_cosine, alternating_series_from<0>(r2, 1), sine),
                 hn::BitCast(Tag(), hn::ShiftLeft<63>(hn::ShiftRight<1>(quadrant))));
}

template <bool kCosine>
void sine_or_cosine(const double* from, int64_t count, double* to) {
  constexpr double kLargest = 1e6;
  for_each_vector(Tag(), 0, count, [=](auto at) HWY_ATTR {
    const Doubles x = at.load(from);
    Doubles y = turned_sine(x, kCosine ? 1 : 0);
    if (HWY_UNLIKELY(!hn::AllFalse(Tag(), hn::Gt(hn::Abs(x), all(kLargest))))) {
      HWY_ALIGN double lanes[kLanesOf<Tag>];
      hn::Store(x, Tag(), lanes);
      for (double& lane : lanes) lane = kCosine ? std::cos(lane) : std::sin(lane);
      y = hn::IfThenElse(hn::Gt(hn::Abs(x), all(kLargest)), hn::Load(Tag(), lanes), y);
    }
    at.store(y, to);
  });
}

}  // namespace

void sin_of(const double* from, int64_t count, double* to) { sine_or_cosine<false>(from, count, to); }
void cos_of(const double* from, int64_t count, double* to) { sine_or_cosine<true>(from, count, to); }

void exp_of(const double* from, int64_t count, double* to) {
  for_each_vector(Tag(), 0, count, [=](auto at) HWY_ATTR { at.store(exp(at.load(from)), to); });
}

void tanh_of(const double* from, int64_t count, double* to) {
  for_each_vector(Tag(), 0, count, [=](auto at) HWY_ATTR { at.store(tanh(at.load(from)), to); });
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void exp_of(const double* from, int64_t count, double* to) { ORTOLAN_SIMD(exp_of)(from, count, to); }
void tanh_of(const double* from, int64_t count, double* to) { ORTOLAN_SIMD(tanh_of)(from, count, to); }
void sin_of(const double* from, int64_t count, double* to) { ORTOLAN_SIMD(sin_of)(from, count, to); }
void cos_of(const double* from, int64_t count, double* to) { ORTOLAN_SIMD(cos_of)(from, count, to); }

}  // namespace ortolan::impl::compute
#endif
