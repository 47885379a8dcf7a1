#include "compute/program_step.h"

#include <cmath>
#include <limits>

#include "compute/simd.h"
#define HWY_TARGET_INCLUDE "compute/program_step.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
constexpr int64_t kLanes = kLanesOf<D>;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Each function takes its operands, or its operand and the instruction's alpha and beta.

V identity(V x) { return x; }
V add(V a, V b) { return hn::Add(a, b); }
V subtract(V a, V b) { return hn::Sub(a, b); }
V multiply(V a, V b) { return hn::Mul(a, b); }
V divide(V a, V b) { return hn::Div(a, b); }
V negate(V x) { return hn::Neg(x); }
V absolute(V x) { return hn::Abs(x); }
V square_root(V x) { return hn::Sqrt(x); }
V reciprocal(V x) { return hn::Div(splat<V>(1), x); }
V round_down(V x) { return hn::Floor(x); }
V round_up(V x) { return hn::Ceil(x); }
V round_to_even(V x) { return hn::Round(x); }
V relu(V x) { return at_least(x, splat<V>(0)); }
V softsign(V x) { return hn::Div(x, hn::Add(hn::Abs(x), splat<V>(1))); }
V where_negative(V x, V result) { return hn::IfThenElse(hn::Lt(x, splat<V>(0)), result, x); }
V leaky_relu(V x, V slope) { return where_negative(x, hn::Mul(x, slope)); }
V thresholded_relu(V x, V alpha) { return hn::IfThenElseZero(hn::Gt(x, alpha), x); }
V clip(V x, V low, V high) { return at_most(at_least(x, low), high); }
V hard_sigmoid(V x, V alpha, V beta) { return clip(hn::Add(hn::Mul(x, alpha), beta), splat<V>(0), splat<V>(1)); }
V hard_swish(V x) { return hn::Mul(x, hard_sigmoid(x, splat<V>(1.0F / 6), splat<V>(0.5F))); }
HWY_INLINE V scaled_swish(V x, V alpha) { return hn::Mul(x, sigmoid(hn::Mul(x, alpha))); }
HWY_INLINE V celu(V x, V alpha) { return where_negative(x, hn::Mul(alpha, expm1(hn::Div(x, alpha)))); }
HWY_INLINE V selu(V x, V alpha, V gamma) {
  return hn::Mul(gamma, where_negative(x, hn::Mul(alpha, math_detail::bounded_expm1(at_least(x, splat<V>(-20))))));
}
V sign(V x) {
  const V zero = splat<V>(0);
  return hn::IfThenElse(hn::Gt(hn::Abs(x), zero), hn::CopySign(splat<V>(1), x), hn::Add(x, zero));
}

V square(V x) { return hn::Mul(x, x); }
V cube(V x) { return hn::Mul(square(x), x); }
V fourth_power(V x) { return square(square(x)); }
/// Unlike the square root, it is positive at -0 and at -infinity.
V half_power(V x) { return hn::Abs(hn::IfThenElse(hn::Eq(x, splat<V>(-kInfinity)), x, hn::Sqrt(x))); }
V inverse_half_power(V x) { return reciprocal(half_power(x)); }

/// Gives the bits of the functions above for their exponents.
float power_of_lane(float x, float y) {
  if (y == 2) return x * x;
  if (y == 3) return x * x * x;
  if (y == 4) return (x * x) * (x * x);
  if (y == -1) return 1 / x;
  if (std::abs(y) != 0.5F) return std::pow(x, y);
  const float root = std::abs(x == -kInfinity ? x : std::sqrt(x));
  return y > 0 ? root : 1 / root;
}

/// A row of an operand.
struct Adjacent {
  const float* data;
  HWY_INLINE explicit Adjacent(const float* row) : data(row) {}
  HWY_INLINE V whole(int64_t column) const { return hn::LoadU(D(), data + column); }
  HWY_INLINE V part(int64_t column, int64_t count) const { return load_first(D(), data + column, count); }
};

/// A row of an operand whose column stride is 0.
struct Repeated {
  V value;
  HWY_INLINE explicit Repeated(const float* row) : value(splat<V>(*row)) {}
  HWY_INLINE V whole(int64_t /*column*/) const { return value; }
  HWY_INLINE V part(int64_t /*column*/, int64_t /*count*/) const { return value; }
};

template <auto kFunction, class... Rows>
HWY_INLINE void map_row(float* to, int64_t count, Rows... rows) {
  int64_t i = 0;
  for (; i + (2 * kLanes) <= count; i += 2 * kLanes) {
    const V first = kFunction(rows.whole(i)...);
    const V second = kFunction(rows.whole(i + kLanes)...);
    hn::StoreU(first, D(), to + i);
    hn::StoreU(second, D(), to + i + kLanes);
  }
  for (; i < count; i += kLanes) {
    const int64_t rest = count - i;
    const V result = kFunction((rest >= kLanes ? rows.whole(i) : rows.part(i, rest))...);
    if (rest >= kLanes) {
      hn::StoreU(result, D(), to + i);
    } else {
      store_first(result, D(), to + i, rest);
    }
  }
}

template <auto kFunction, class Row = Adjacent, class... Floats>
HWY_NOINLINE void unary(Operand x, Destination to, Floats... parameters) {
  for (int64_t row = 0; row < to.rows; ++row) {
    map_row<kFunction>(to.data + (row * to.row_stride), to.columns, Row(x.data + (row * x.row_stride)),
                       Repeated(&parameters)...);
  }
}

template <auto kFunction, class RowA, class RowB>
HWY_NOINLINE void binary_rows(Operand a, Operand b, Destination to) {
  for (int64_t row = 0; row < to.rows; ++row) {
    map_row<kFunction>(to.data + (row * to.row_stride), to.columns, RowA(a.data + (row * a.row_stride)),
                       RowB(b.data + (row * b.row_stride)));
  }
}

template <auto kFunction>
void binary(const Operand& a, const Operand& b, const Destination& to) {
  if (a.column_stride != 0) {
    if (b.column_stride != 0) return binary_rows<kFunction, Adjacent, Adjacent>(a, b, to);
    return binary_rows<kFunction, Adjacent, Repeated>(a, b, to);
  }
  if (b.column_stride != 0) return binary_rows<kFunction, Repeated, Adjacent>(a, b, to);
  binary_rows<kFunction, Repeated, Repeated>(a, b, to);
}

void power(const Operand& x, const Operand& y, const Destination& to) {
  if (x.column_stride == 1 && y.column_stride == 0 && y.row_stride == 0) {
    if (*y.data == 1) return unary<identity>(x, to);
    if (*y.data == 2) return unary<square>(x, to);
    if (*y.data == 3) return unary<cube>(x, to);
    if (*y.data == 4) return unary<fourth_power>(x, to);
    if (*y.data == -1) return unary<reciprocal>(x, to);
    if (*y.data == 0.5F) return unary<half_power>(x, to);
    if (*y.data == -0.5F) return unary<inverse_half_power>(x, to);
  }
  for (int64_t i = 0; i < to.rows; ++i) {
    for (int64_t j = 0; j < to.columns; ++j) {
      to.data[(i * to.row_stride) + j] = power_of_lane(x.data[(i * x.row_stride) + (j * x.column_stride)],
                                                       y.data[(i * y.row_stride) + (j * y.column_stride)]);
    }
  }
}

}  // namespace

void copy_rows(const Operand& from, const Destination& to) {
  if (from.column_stride == 0) return unary<identity, Repeated>(from, to);
  if (from.data != to.data) unary<identity>(from, to);
}

/// The operand of a unary instruction has adjacent columns.
void run_rows(const Instruction& instruction, const Operand& a, const Operand& b, const Destination& to) {
  const float alpha = instruction.alpha;
  const float beta = instruction.beta;
  switch (instruction.opcode) {
    case Opcode::Add: return binary<add>(a, b, to);
    case Opcode::Sub: return binary<subtract>(a, b, to);
    case Opcode::Mul: return binary<multiply>(a, b, to);
    case Opcode::Div: return binary<divide>(a, b, to);
    case Opcode::Min: return binary<minimum<V>>(a, b, to);
    case Opcode::Max: return binary<maximum<V>>(a, b, to);
    case Opcode::PRelu: return binary<leaky_relu>(a, b, to);
    case Opcode::Pow: return power(a, b, to);
    case Opcode::Neg: return unary<negate>(a, to);
    case Opcode::Abs: return unary<absolute>(a, to);
    case Opcode::Sign: return unary<sign>(a, to);
    case Opcode::Sqrt: return unary<square_root>(a, to);
    case Opcode::Reciprocal: return unary<reciprocal>(a, to);
    case Opcode::Floor: return unary<round_down>(a, to);
    case Opcode::Ceil: return unary<round_up>(a, to);
    case Opcode::Round: return unary<round_to_even>(a, to);
    case Opcode::Exp: return unary<exp<V>>(a, to);
    case Opcode::Expm1: return unary<expm1<V>>(a, to);
    case Opcode::Log: return unary<log<V>>(a, to);
    case Opcode::Log1p: return unary<log1p<V>>(a, to);
    case Opcode::Sin: return unary<sin<V>>(a, to);
    case Opcode::Cos: return unary<cos<V>>(a, to);
    case Opcode::Tanh: return unary<tanh<V>>(a, to);
    case Opcode::Erf: return unary<erf<V>>(a, to);
    case Opcode::Relu: return unary<relu>(a, to);
    case Opcode::Sigmoid: return unary<sigmoid<V>>(a, to);
    case Opcode::Softplus: return unary<softplus<V>>(a, to);
    case Opcode::Softsign: return unary<softsign>(a, to);
    case Opcode::Gelu: return unary<gelu<V>>(a, to);
    case Opcode::GeluTanh: return unary<gelu_tanh<V>>(a, to);
    case Opcode::HardSwish: return unary<hard_swish>(a, to);
    case Opcode::Mish: return unary<mish<V>>(a, to);
    case Opcode::Swish: return unary<scaled_swish>(a, to, alpha);
    case Opcode::LeakyRelu: return unary<leaky_relu>(a, to, alpha);
    case Opcode::ThresholdedRelu: return unary<thresholded_relu>(a, to, alpha);
    case Opcode::Elu: return unary<selu>(a, to, alpha, 1.0F);
    case Opcode::Celu: return unary<celu>(a, to, alpha);
    case Opcode::Selu: return unary<selu>(a, to, alpha, beta);
    case Opcode::HardSigmoid: return unary<hard_sigmoid>(a, to, alpha, beta);
    case Opcode::Clip: return unary<clip>(a, to, alpha, beta);
    case Opcode::PowAlpha: return power(a, {&alpha, 0, 0}, to);
  }
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void copy_step(const Operand& from, const Destination& to) { ORTOLAN_SIMD(copy_rows)(from, to); }

void run_step(const Instruction& instruction, const Operand& a, const Operand& b, const Destination& to) {
  const bool binary = is_binary(instruction.opcode);
  if (!binary && a.column_stride == 0) {
    copy_step(a, to);
    return run_step(instruction, {to.data, to.row_stride, 1}, b, to);
  }
  const auto is_one_row = [&](const Operand& x) { return x.row_stride == x.column_stride * to.columns; };
  if (to.row_stride == to.columns && is_one_row(a) && (!binary || is_one_row(b))) {
    return ORTOLAN_SIMD(run_rows)(instruction, a, b, {to.data, 0, 1, to.rows * to.columns});
  }
  ORTOLAN_SIMD(run_rows)(instruction, a, b, to);
}

}  // namespace ortolan::impl::compute
#endif
