// The instructions of programs that vector_math-inl.h does not have. Include after <hwy/highway.h>.

#if defined(ORTOLAN_COMPUTE_PROGRAM_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOLAN_COMPUTE_PROGRAM_MATH_INL_H_
#undef ORTOLAN_COMPUTE_PROGRAM_MATH_INL_H_
#else
#define ORTOLAN_COMPUTE_PROGRAM_MATH_INL_H_
#endif

#include <hwy/highway.h>

#include <cmath>
#include <limits>
#include <numbers>

#include "compute/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE::instructions {

using V = hn::Vec<hn::ScalableTag<float>>;
using math_detail::kInfinity;

// Each function takes its operands, or its operand and the instruction's alpha and beta.

HWY_INLINE V identity(V x) { return x; }
HWY_INLINE V add(V a, V b) { return hn::Add(a, b); }
HWY_INLINE V subtract(V a, V b) { return hn::Sub(a, b); }
HWY_INLINE V multiply(V a, V b) { return hn::Mul(a, b); }
HWY_INLINE V divide(V a, V b) { return hn::Div(a, b); }
HWY_INLINE V negate(V x) { return hn::Neg(x); }
HWY_INLINE V absolute(V x) { return hn::Abs(x); }
HWY_INLINE V square_root(V x) { return hn::Sqrt(x); }
HWY_INLINE V reciprocal(V x) { return hn::Div(splat<V>(1), x); }
HWY_INLINE V round_down(V x) { return hn::Floor(x); }
HWY_INLINE V round_up(V x) { return hn::Ceil(x); }
HWY_INLINE V round_to_even(V x) { return hn::Round(x); }
HWY_INLINE V relu(V x) { return at_least(x, splat<V>(0)); }
HWY_INLINE V softsign(V x) { return hn::Div(x, hn::Add(hn::Abs(x), splat<V>(1))); }
HWY_INLINE V where_negative(V x, V result) { return hn::IfThenElse(hn::Lt(x, splat<V>(0)), result, x); }
HWY_INLINE V leaky_relu(V x, V slope) { return where_negative(x, hn::Mul(x, slope)); }
HWY_INLINE V thresholded_relu(V x, V alpha) { return hn::IfThenElseZero(hn::Gt(x, alpha), x); }
HWY_INLINE V clip(V x, V low, V high) { return at_most(at_least(x, low), high); }
HWY_INLINE V hard_sigmoid(V x, V alpha, V beta) {
  return clip(hn::Add(hn::Mul(x, alpha), beta), splat<V>(0), splat<V>(1));
}
HWY_INLINE V hard_swish(V x) { return hn::Mul(x, hard_sigmoid(x, splat<V>(1.0F / 6), splat<V>(0.5F))); }
HWY_INLINE V celu(V x, V alpha) { return where_negative(x, hn::Mul(alpha, expm1(hn::Div(x, alpha)))); }
HWY_INLINE V selu(V x, V alpha, V gamma) {
  return hn::Mul(gamma, where_negative(x, hn::Mul(alpha, math_detail::bounded_expm1(at_least(x, splat<V>(-20))))));
}
HWY_INLINE V sign(V x) {
  const V zero = splat<V>(0);
  return hn::IfThenElse(hn::Gt(hn::Abs(x), zero), hn::CopySign(splat<V>(1), x), hn::Add(x, zero));
}

/// The angle of the point (x, y), both at least 0.
HWY_INLINE V angle(V x, V y) {
  const auto is_steep = hn::Gt(y, x);
  const V t = hn::Div(hn::IfThenElse(is_steep, x, y), hn::IfThenElse(is_steep, y, x));
  const V t2 = hn::Mul(t, t);
  const V flat = hn::MulAdd(hn::Mul(t, t2),
                            polynomial(t2, -0.33333153F, 0.19993769F, -0.14211024F, 0.10665893F, -0.075519934F,
                                       0.043209426F, -0.01636652F, 0.0029203598F),
                            t);
  return hn::IfThenElse(is_steep, hn::Sub(splat<V>(std::numbers::pi_v<float> / 2), flat), flat);
}
/// sqrt(1 - x^2).
HWY_INLINE V other_leg(V x) { return hn::Sqrt(hn::Mul(hn::Sub(splat<V>(1), x), hn::Add(splat<V>(1), x))); }
HWY_INLINE V arctangent(V x) { return hn::CopySign(angle(splat<V>(1), hn::Abs(x)), x); }
HWY_INLINE V arcsine(V x) { return hn::CopySign(angle(other_leg(x), hn::Abs(x)), x); }
HWY_INLINE V arccosine(V x) {
  const V acute = angle(hn::Abs(x), other_leg(x));
  return hn::IfThenElse(hn::Lt(x, splat<V>(0)), hn::Sub(splat<V>(std::numbers::pi_v<float>), acute), acute);
}
inline V inverse_tanh(V x) {
  const V a = hn::Abs(x);
  const V ratio = hn::Div(a, hn::Sub(splat<V>(1), a));
  const V result = hn::CopySign(hn::Mul(splat<V>(0.5F), log1p(hn::Add(ratio, ratio))), x);
  return hn::IfThenElse(hn::Gt(a, splat<V>(1)), splat<V>(std::numeric_limits<float>::quiet_NaN()), result);
}

HWY_INLINE V square(V x) { return hn::Mul(x, x); }
HWY_INLINE V cube(V x) { return hn::Mul(square(x), x); }
HWY_INLINE V fourth_power(V x) { return square(square(x)); }
/// Unlike the square root, it is positive at -0 and at -infinity.
HWY_INLINE V half_power(V x) { return hn::Abs(hn::IfThenElse(hn::Eq(x, splat<V>(-kInfinity)), x, hn::Sqrt(x))); }
HWY_INLINE V inverse_half_power(V x) { return reciprocal(half_power(x)); }

/// (m 2^n)^y for an m within a factor of sqrt 2 of 1. The lanes are doubles, since y magnifies the logarithm's error.
template <class W>
HWY_INLINE W wide_power(W m, W n, W y) {
  const W one = splat<W>(1);
  const W s = hn::Div(hn::Sub(m, one), hn::Add(m, one));
  const W s2 = hn::Mul(s, s);
  // The series of ln m = 2 atanh s, and then that of the exponential.
  const W tail = polynomial(s2, 1.0F / 5, 1.0F / 7, 1.0F / 9, 1.0F / 11);
  const W atanh = hn::MulAdd(hn::Mul(s, s2), hn::MulAdd(s2, tail, splat<W>(1.0 / 3)), s);
  const W log2_result = hn::Mul(y, hn::MulAdd(atanh, splat<W>(2 * std::numbers::log2e), n));
  const W bounded = at_most(at_least(log2_result, splat<W>(-200)), splat<W>(200));
  const W rounder = splat<W>(0x1.8p52 + 1023);
  const W rounded = hn::Add(bounded, rounder);
  const W r = hn::Mul(hn::Sub(bounded, hn::Sub(rounded, rounder)), splat<W>(std::numbers::ln2));
  const W scale = hn::BitCast(hn::DFromV<W>(), hn::ShiftLeft<52>(math_detail::bits_of(rounded)));
  return hn::Mul(scale, polynomial(r, 1.0F, 1.0F, 0.5F, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720, 1.0F / 5040));
}

/// For a normal x and a finite y.
HWY_INLINE V ordinary_power(V x, V y) {
  using math_detail::bits_of;
  const hn::DFromV<V> d;
  const hn::Half<hn::DFromV<V>> half;
  const hn::Repartition<double, hn::DFromV<V>> wide;
  const auto bits = bits_of(hn::Abs(x));
  const auto exponent = hn::ShiftRight<23>(hn::Sub(bits, bits_of(splat<V>(std::numbers::sqrt2_v<float> / 2))));
  const V m = hn::BitCast(d, hn::Sub(bits, hn::ShiftLeft<23>(exponent)));
  const V n = hn::ConvertTo(d, exponent);
  const auto low = [&](V v) HWY_ATTR { return hn::PromoteTo(wide, hn::LowerHalf(half, v)); };
  const auto high = [&](V v) HWY_ATTR { return hn::PromoteTo(wide, hn::UpperHalf(half, v)); };
  const V size = hn::Combine(d, hn::DemoteTo(half, wide_power(high(m), high(n), high(y))),
                             hn::DemoteTo(half, wide_power(low(m), low(n), low(y))));

  const V half_y = hn::Mul(y, splat<V>(0.5F));
  const V signed_size = hn::IfThenElse(hn::Eq(hn::Floor(half_y), half_y), size, hn::Neg(size));
  const V of_negative =
      hn::IfThenElse(hn::Eq(hn::Floor(y), y), signed_size, splat<V>(std::numeric_limits<float>::quiet_NaN()));
  return hn::IfThenElse(hn::Lt(x, splat<V>(0)), of_negative, size);
}

/// `result`, with the C library's answer in the lanes that `ordinary_power` is not for.
inline V with_special_powers(V x, V y, V result) {
  using D = hn::DFromV<V>;
  HWY_ALIGN float bases[kLanesOf<D>];
  HWY_ALIGN float exponents[kLanesOf<D>];
  HWY_ALIGN float results[kLanesOf<D>];
  hn::Store(x, D(), bases);
  hn::Store(y, D(), exponents);
  hn::Store(result, D(), results);
  for (int64_t i = 0; i < kLanesOf<D>; ++i) {
    if (!std::isnormal(bases[i]) || !std::isfinite(exponents[i])) results[i] = std::pow(bases[i], exponents[i]);
  }
  return hn::Load(D(), results);
}

/// Gives the bits of `square` and its kin for their exponents.
inline V any_power(V x, V y) {
  const hn::DFromV<V> d;
  V result = ordinary_power(x, y);
  const auto is_normal = hn::And(hn::Ge(hn::Abs(x), splat<V>(std::numeric_limits<float>::min())), hn::IsFinite(x));
  if (!hn::AllTrue(d, hn::And(is_normal, hn::IsFinite(y)))) result = with_special_powers(x, y, result);

  const auto is = [&](float exponent) HWY_ATTR { return hn::Eq(y, splat<V>(exponent)); };
  if (!hn::AllFalse(d, is(3))) result = hn::IfThenElse(is(3), cube(x), result);
  if (!hn::AllFalse(d, is(4))) result = hn::IfThenElse(is(4), fourth_power(x), result);
  if (!hn::AllFalse(d, is(2))) result = hn::IfThenElse(is(2), square(x), result);
  if (!hn::AllFalse(d, is(-1))) result = hn::IfThenElse(is(-1), reciprocal(x), result);
  if (!hn::AllFalse(d, is(0.5F))) result = hn::IfThenElse(is(0.5F), half_power(x), result);
  if (!hn::AllFalse(d, is(-0.5F))) result = hn::IfThenElse(is(-0.5F), inverse_half_power(x), result);
  return hn::IfThenElse(is(0), splat<V>(1), hn::IfThenElse(is(1), x, result));
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE::instructions
HWY_AFTER_NAMESPACE();

#endif
