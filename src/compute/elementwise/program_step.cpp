// The polynomials are long chains of dependent instructions. This has GCC interleave those of neighbouring vectors,
// which the CPU's own window is too short to do.
#ifndef __clang__
#pragma GCC optimize("schedule-insns", "sched-pressure")
#endif

#include "compute/elementwise/program_step.h"

#include "compute/simd.h"
#define HWY_TARGET_INCLUDE "compute/elementwise/program_step.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/elementwise/program_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

using namespace instructions;

using D = hn::DFromV<V>;
constexpr int64_t kLanes = kLanesOf<D>;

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
  for (; i + (4 * kLanes) <= count; i += 4 * kLanes) {
    const V first = kFunction(rows.whole(i)...);
    const V second = kFunction(rows.whole(i + kLanes)...);
    const V third = kFunction(rows.whole(i + (2 * kLanes))...);
    const V fourth = kFunction(rows.whole(i + (3 * kLanes))...);
    hn::StoreU(first, D(), to + i);
    hn::StoreU(second, D(), to + i + kLanes);
    hn::StoreU(third, D(), to + i + (2 * kLanes));
    hn::StoreU(fourth, D(), to + i + (3 * kLanes));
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
  binary<any_power>(x, y, to);
}

template <bool Rectifies>
HWY_INLINE V normalized(V x, V mean, V factor, V bias) {
  const V result = add(multiply(subtract(x, mean), factor), bias);
  return Rectifies ? relu(result) : result;
}

template <bool Rectifies>
HWY_NOINLINE void normalize_each(std::span<const Operand, 4> operands, Destination to) {
  for (int64_t row = 0; row < to.rows; ++row) {
    const auto row_of = [&](size_t i) HWY_ATTR { return Adjacent(operands[i].data + (row * operands[i].row_stride)); };
    map_row<normalized<Rectifies>>(to.data + (row * to.row_stride), to.columns, row_of(0), row_of(1), row_of(2),
                                   row_of(3));
  }
}

}  // namespace

void normalize_rows(std::span<const Operand, 4> operands, bool rectifies, const Destination& to) {
  rectifies ? normalize_each<true>(operands, to) : normalize_each<false>(operands, to);
}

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
    case Opcode::Asin: return unary<arcsine>(a, to);
    case Opcode::Acos: return unary<arccosine>(a, to);
    case Opcode::Atan: return unary<arctangent>(a, to);
    case Opcode::Atanh: return unary<inverse_tanh>(a, to);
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
    case Opcode::Swish: return unary<swish<V>>(a, to, alpha);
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

void normalize_step(std::span<const Operand, 4> operands, bool rectifies, const Destination& to) {
  ORTOLAN_SIMD(normalize_rows)(operands, rectifies, to);
}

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
