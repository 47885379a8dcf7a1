// Elementary functions and activations on vectors of float32. Include after <hwy/highway.h>.
//
// Unless its comment says otherwise, each is within 4 ulp everywhere, and right for NaN, infinities, signed zeros and
// denormals. No lane's result depends on another lane. The polynomials are minimax fits, rounded a coefficient at a
// time.

#if defined(ORTOLAN_COMPUTE_VECTOR_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOLAN_COMPUTE_VECTOR_MATH_INL_H_
#undef ORTOLAN_COMPUTE_VECTOR_MATH_INL_H_
#else
#define ORTOLAN_COMPUTE_VECTOR_MATH_INL_H_
#endif

#include <hwy/highway.h>

#include <cmath>
#include <limits>
#include <numbers>

#include "compute/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {

/// c0 + c1 x + c2 x^2 + ...
template <class V, class... Rest>
HWY_INLINE V polynomial([[maybe_unused]] V x, float c0, Rest... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    return splat<V>(c0);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat<V>(c0));
  }
}

namespace math_detail {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
// The high part has so few bits that its product with any exponent is exact.
constexpr float kLn2High = 0.693359375F;
constexpr float kLn2Low = -2.12194440e-4F;
// Adding this to a small number rounds it to an integer, and leaves that integer in the low bits of the sum.
constexpr float kRounder = 0x1.8p23F;
// The same, and those bits are then the exponent field of 2 to the power of the integer.
constexpr float kExponentRounder = kRounder + 127;

template <class V>
HWY_INLINE auto bits_of(V x) {
  return hn::BitCast(hn::RebindToSigned<hn::DFromV<V>>(), x);
}

/// The float whose exponent field is the low bits of `bits`.
template <class V, class Bits>
HWY_INLINE V with_exponent(Bits bits) {
  return hn::BitCast(hn::DFromV<V>(), hn::ShiftLeft<23>(bits));
}

/// x = n ln 2 + remainder, with the remainder within ln 2 / 2 of zero.
template <class V>
struct Reduced {
  V rounded;  ///< n + the rounder.
  V remainder;
};

template <class V>
HWY_INLINE Reduced<V> reduce_by_ln2(V x, float rounder) {
  const V rounded = hn::MulAdd(x, splat<V>(std::numbers::log2e_v<float>), splat<V>(rounder));
  const V n = hn::Sub(rounded, splat<V>(rounder));
  return {rounded, hn::NegMulAdd(n, splat<V>(kLn2Low), hn::NegMulAdd(n, splat<V>(kLn2High), x))};
}

/// e^r times `scale`, a power of two, for a remainder r.
template <class V>
HWY_INLINE V scaled_exp(V r, float scale) {
  return polynomial(r, scale, 0.9999997F * scale, 0.49999145F * scale, 0.16667648F * scale, 0.04189853F * scale,
                    0.008289837F * scale);
}

/// 2^x for -126.5 < x < 127.5, and 0 for x within 0.5 of -127.
template <class V>
HWY_INLINE V bounded_exp2(V x) {
  const V rounded = hn::Add(x, splat<V>(kExponentRounder));
  const V r = hn::Sub(x, hn::Sub(rounded, splat<V>(kExponentRounder)));
  return hn::Mul(polynomial(r, 1.0F, 0.693147F, 0.24022245F, 0.05550708F, 0.009671361F, 0.0013270897F),
                 with_exponent<V>(bits_of(rounded)));
}

/// e^x - 1 for -87 < x < 88.
template <class V>
HWY_INLINE V bounded_expm1(V x) {
  const auto [rounded, r] = reduce_by_ln2(x, kExponentRounder);
  const V scale = with_exponent<V>(bits_of(rounded));
  const V tail = polynomial(r, 0.49999997F, 0.16666546F, 0.041667435F, 0.008366272F, 0.0013870696F);
  return hn::MulAdd(hn::MulAdd(hn::Mul(r, r), tail, r), scale, hn::Sub(scale, splat<V>(1)));
}

/// ln(x) + extra_exponent ln 2, for a positive, normal and finite x.
template <class V>
HWY_INLINE V normal_log(V x, V extra_exponent) {
  const hn::DFromV<V> d;
  const auto exponent = hn::ShiftRight<23>(hn::Sub(bits_of(x), bits_of(splat<V>(std::numbers::sqrt2_v<float> / 2))));
  const V f = hn::Sub(hn::BitCast(d, hn::Sub(bits_of(x), hn::ShiftLeft<23>(exponent))), splat<V>(1));
  const V n = hn::Add(hn::ConvertTo(d, exponent), extra_exponent);
  const V tail = polynomial(f, -0.49999988F, 0.33333325F, -0.250016F, 0.20002002F, -0.16608764F, 0.14181177F,
                            -0.13244627F, 0.12908787F, -0.076233976F);
  const V small = hn::MulAdd(hn::Mul(f, f), tail, hn::Mul(n, splat<V>(kLn2Low)));
  return hn::MulAdd(n, splat<V>(kLn2High), hn::Add(f, small));
}

/// `result` where x is positive and finite, and elsewhere what the logarithm of x is.
template <class V>
HWY_INLINE V with_log_limits(V x, V result) {
  result = hn::IfThenElse(hn::Lt(x, splat<V>(kInfinity)), result, x);
  result = hn::IfThenElse(hn::Lt(x, splat<V>(0)), splat<V>(std::numeric_limits<float>::quiet_NaN()), result);
  return hn::IfThenElse(hn::Eq(x, splat<V>(0)), splat<V>(-kInfinity), result);
}

/// The angle in -pi/2..pi/2 whose sine is the sine, or the cosine, of x. The lanes are doubles below 2^22.
template <bool kCosine, class W>
HWY_INLINE W fold_angle(W x) {
  const W rounder = splat<W>(0x1.8p52);
  const W shift = splat<W>(kCosine ? 0.5 : 0.0);
  const W rounded = hn::Add(hn::MulAdd(x, splat<W>(std::numbers::inv_pi), shift), rounder);
  const W n = hn::Sub(hn::Sub(rounded, rounder), shift);
  // Pi in two parts, of which the first has 29 bits.
  const W r = hn::NegMulAdd(n, splat<W>(1.9841871593610809e-9), hn::NegMulAdd(n, splat<W>(0x1.921fb54p1), x));
  return hn::Xor(r, hn::BitCast(hn::DFromV<W>(), hn::ShiftLeft<63>(bits_of(rounded))));
}

/// Gives the C library's answer for each angle that is at least `limit` in size. It takes no vectors, since Clang can
/// misalign those of AVX-512 in a call.
template <bool kCosine>
HWY_NOINLINE void mend_huge_angles(const float* angles, int64_t count, float limit, float* results) {
  for (int64_t i = 0; i < count; ++i) {
    if (std::abs(angles[i]) >= limit) results[i] = kCosine ? std::cos(angles[i]) : std::sin(angles[i]);
  }
}

template <bool kCosine, class V>
HWY_INLINE V sine_or_cosine(V x) {
  constexpr float kHuge = 0x1p22F;
  const hn::DFromV<V> d;
  const hn::Half<hn::DFromV<V>> half;
  const hn::Repartition<double, hn::DFromV<V>> wide;
  const V size = hn::Abs(x);
  const V r = hn::Combine(d, hn::DemoteTo(half, fold_angle<kCosine>(hn::PromoteTo(wide, hn::UpperHalf(half, size)))),
                          hn::DemoteTo(half, fold_angle<kCosine>(hn::PromoteTo(wide, hn::LowerHalf(half, size)))));
  const V r2 = hn::Mul(r, r);
  V result = hn::MulAdd(hn::Mul(r, r2), polynomial(r2, -0.1666666F, 0.008333069F, -0.00019809768F, 2.6060538e-06F), r);
  result = at_least(at_most(result, splat<V>(1)), splat<V>(-1));
  if constexpr (!kCosine) result = hn::Xor(result, hn::Xor(x, size));
  if (HWY_LIKELY(hn::AllFalse(d, hn::Ge(size, splat<V>(kHuge))))) return result;
  constexpr int64_t kLanes = kLanesOf<hn::DFromV<V>>;
  float angles[kLanes];
  float results[kLanes];
  hn::StoreU(x, d, angles);
  hn::StoreU(result, d, results);
  mend_huge_angles<kCosine>(angles, kLanes, kHuge, results);
  return hn::LoadU(d, results);
}

}  // namespace math_detail

/// e^x for x <= 0, -infinity and NaN included: the cheap form, for softmax. It is exactly 1 at 0.
template <class V>
HWY_INLINE V exp_nonpositive(V x) {
  using namespace math_detail;
  // The power of two is 2^32 too large and the polynomial as much too small, so that their product can be denormal.
  // At the limit the power's exponent field is 0, which gives an exact zero at full speed.
  const auto [rounded, r] = reduce_by_ln2(at_least(x, splat<V>(-110.2F)), kExponentRounder + 32);
  return hn::Mul(scaled_exp(r, 0x1p-32F), with_exponent<V>(bits_of(rounded)));
}

template <class V>
HWY_INLINE V exp(V x) {
  using namespace math_detail;
  const auto [rounded, r] = reduce_by_ln2(at_most(at_least(x, splat<V>(-110)), splat<V>(89)), kRounder + (2 * 127));
  // 2^n may be out of range when the result is not, so it comes in two halves.
  const auto half = hn::ShiftRight<1>(bits_of(rounded));
  return hn::Mul(hn::Mul(scaled_exp(r, 1), with_exponent<V>(half)), with_exponent<V>(hn::Sub(bits_of(rounded), half)));
}

/// e^x - 1.
template <class V>
HWY_INLINE V expm1(V x) {
  const V limit = splat<V>(20);
  const V near = math_detail::bounded_expm1(at_least(x, hn::Neg(limit)));
  return hn::CopySign(hn::IfThenElse(hn::Gt(x, limit), exp(x), near), x);
}

template <class V>
HWY_INLINE V log(V x) {
  using namespace math_detail;
  const auto is_denormal = hn::Lt(x, splat<V>(std::numeric_limits<float>::min()));
  const V normal = hn::IfThenElse(is_denormal, hn::Mul(x, splat<V>(0x1p23F)), x);
  return with_log_limits(x, normal_log(normal, hn::IfThenElseZero(is_denormal, splat<V>(-23))));
}

/// ln(1 + x).
template <class V>
HWY_INLINE V log1p(V x) {
  using namespace math_detail;
  const V sum = hn::Add(x, splat<V>(1));
  const V lost = hn::Sub(x, hn::Sub(sum, splat<V>(1)));
  return hn::CopySign(with_log_limits(sum, hn::Add(normal_log(sum, splat<V>(0)), hn::Div(lost, sum))), x);
}

template <class V>
HWY_INLINE V sin(V x) {
  return math_detail::sine_or_cosine<false>(x);
}

template <class V>
HWY_INLINE V cos(V x) {
  return math_detail::sine_or_cosine<true>(x);
}

template <class V>
HWY_INLINE V tanh(V x) {
  const V e = math_detail::bounded_expm1(hn::Mul(at_most(hn::Abs(x), splat<V>(10)), splat<V>(2)));
  return hn::CopySign(hn::Div(e, hn::Add(e, splat<V>(2))), x);
}

template <class V>
HWY_INLINE V erf(V x) {
  const V a = at_most(hn::Abs(x), splat<V>(4));
  const V series =
      polynomial(hn::Mul(a, a), 0.12837915F, -0.37612507F, 0.11281961F, -0.026772097F, 0.0050014965F, -0.0006034507F);
  const V log2_erfc = polynomial(a, -0.00025604392F, -1.6269988F, -0.9190829F, -0.15009415F, 0.032138962F,
                                 -0.004408264F, 0.00028446442F);
  const V far = hn::Sub(splat<V>(1), math_detail::bounded_exp2(log2_erfc));
  return hn::CopySign(hn::IfThenElse(hn::Gt(a, splat<V>(0.9F)), far, hn::MulAdd(series, a, a)), x);
}

/// 1 / (1 + e^x), which is sigmoid(-x).
template <class V>
HWY_INLINE V falling_sigmoid(V x) {
  using namespace math_detail;
  // Both sides of the fraction are 2^32 too small, so that it can be denormal before e^x overflows. At the upper limit
  // the power's exponent field is that of infinity.
  const V one = splat<V>(0x1p-32F);
  const auto [rounded, r] = reduce_by_ln2(at_most(at_least(x, splat<V>(-30)), splat<V>(111)), kExponentRounder - 32);
  return hn::Div(one, hn::MulAdd(scaled_exp(r, 1), with_exponent<V>(bits_of(rounded)), one));
}

template <class V>
HWY_INLINE V sigmoid(V x) {
  return falling_sigmoid(hn::Neg(x));
}

/// x sigmoid(alpha x), also called SiLU. As that product, it is NaN at -infinity.
template <class V>
HWY_INLINE V swish(V x, V alpha) {
  return hn::Mul(x, falling_sigmoid(hn::Mul(x, hn::Neg(alpha))));
}

/// ln(1 + e^x).
template <class V>
HWY_INLINE V softplus(V x) {
  const V e = exp_nonpositive(hn::Or(x, splat<V>(-0.0F)));
  const V sum = hn::Add(e, splat<V>(1));
  const V lost = hn::Sub(e, hn::Sub(sum, splat<V>(1)));
  return hn::Add(at_least(x, splat<V>(0)), hn::Add(math_detail::normal_log(sum, splat<V>(0)), hn::Div(lost, sum)));
}

/// x tanh(softplus(x)). As that product, it is NaN at -infinity.
template <class V>
HWY_INLINE V mish(V x) {
  const V e = exp(at_most(x, splat<V>(20)));
  const V n = hn::Mul(e, hn::Add(e, splat<V>(2)));
  return hn::Mul(x, hn::Div(n, hn::Add(n, splat<V>(2))));
}

/// x P(X < x) for a standard normal X, as max(x, 0) - |x| P(X > |x|). The error is below 2e-7 |x|, and stays within
/// 0.5% of the vanishing result down to x = -6, where 1 + erf has long cancelled to nothing. As that product, it is NaN
/// at -infinity.
template <class V>
HWY_INLINE V gelu(V x) {
  // At this limit the logarithm is -127, which gives an exact zero.
  const V negative = at_least(hn::Or(x, splat<V>(-0.0F)), splat<V>(-11.166F));
  const V log2_tail = polynomial(negative, -1.0F, 1.1511086F, -0.45916867F, 0.052642856F, 0.007308589F, 0.0003454901F,
                                 -9.328547e-05F, -1.8931898e-05F, -1.0973441e-06F);
  return hn::MulAdd(at_most(x, negative), math_detail::bounded_exp2(log2_tail), at_least(x, splat<V>(0)));
}

/// x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2. The error is below 2e-7 |x|.
template <class V>
HWY_INLINE V gelu_tanh(V x) {
  constexpr float kSlope = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  return hn::Mul(x, falling_sigmoid(hn::Mul(x, polynomial(hn::Mul(x, x), -kSlope, -kSlope * 0.044715F))));
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
