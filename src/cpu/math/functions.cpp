#include <cmath>

#include "compute/elementwise/float64.h"
#include "cpu/math/elementwise.h"

namespace ortolan::impl::cpu {
namespace {

using compute::Opcode;

constexpr TypeSet kFloat64 = ElementType::Float64;
// Of a call to the C library.
constexpr int64_t kCallCost = 32;

/// A function that has an instruction for float32, and is `Function` for float64.
template <Opcode kOpcode, class Function>
KernelFactory function(Function /*function*/) {
  return [](NodeInfo& node) {
    return elementwise(node,
                       {.program = program_of(kOpcode), .loops = unary_loops<kFloat64>(Function()), .loop_cost = 8});
  };
}

/// The same, where float64 has a vector routine too.
template <Opcode kOpcode, void (*kRoutine)(const double*, int64_t, double*)>
std::unique_ptr<Kernel> make_vector_function(NodeInfo& node) {
  static constexpr ElementLoop kLoop = [](const void* const* inputs, compute::Repeated, void* output, int64_t count,
                                          Coefficients) {
    kRoutine(static_cast<const double*>(inputs[0]), count, static_cast<double*>(output));
  };
  return elementwise(node,
                     {.program = program_of(kOpcode), .loops = [](ElementType) { return kLoop; }, .loop_cost = 8});
}

/// A function that is too rare to have an instruction.
template <class Function>
KernelFactory library_function(Function /*function*/) {
  return [](NodeInfo& node) {
    return elementwise(node, {.loops = unary_loops<kNativeFloats>(Function()), .loop_cost = kCallCost});
  };
}

std::unique_ptr<Kernel> make_tan(NodeInfo& node) {
  return elementwise(node, {.program = compute::Program{1, {{Opcode::Sin, 0}, {Opcode::Cos, 0}, {Opcode::Div, 1, 2}}},
                            .loops = unary_loops<kFloat64>([](double x) { return std::tan(x); }),
                            .loop_cost = kCallCost});
}

std::unique_ptr<Kernel> make_neg(NodeInfo& node) {
  return elementwise(node, {.program = program_of(Opcode::Neg),
                            .loops = unary_loops<kSignless | kFloat64>([](auto x) { return -wrapping(x); }),
                            .symbolic = [](Dim x, Dim) { return 0 - x; }});
}

template <class T>
T absolute(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::abs(x);
  } else {
    return is_negative(x) ? static_cast<T>(-wrapping(x)) : x;
  }
}

std::unique_ptr<Kernel> make_abs(NodeInfo& node) {
  return elementwise(node, {.program = program_of(Opcode::Abs),
                            .loops = unary_loops<kIntegers | kFloat64>([](auto x) { return absolute(x); }),
                            .symbolic = [](Dim x, Dim) { return max(x, 0 - x); }});
}

std::unique_ptr<Kernel> make_sign(NodeInfo& node) {
  const auto sign = []<class T>(T x) {
    const T unit = (x > 0 ? T{1} : T{0}) - (is_negative(x) ? T{1} : T{0});
    return std::isnan(x) ? x : unit;
  };
  return elementwise(node, {.program = program_of(Opcode::Sign), .loops = unary_loops<kIntegers | kFloat64>(sign)});
}

}  // namespace

void add_function_operators(Registry& registry) {
  registry.add("Neg", since(1), {kFloats | kSignedIntegers}, make_neg).is(Selects | KeepsFinite);
  registry.add("Abs", since(1), {kNumbers}, make_abs).is(Selects | KeepsFinite);
  registry.add("Sign", since(9), {kNumbers}, make_sign).is(Discontinuous);

  const auto add = [&](std::string_view name, int first_opset, KernelFactory factory) -> OperatorSpec& {
    return registry.add(name, since(first_opset), {kFloats}, factory);
  };
  add("Sqrt", 1, function<Opcode::Sqrt>([](double x) { return std::sqrt(x); }));
  add("Reciprocal", 1, function<Opcode::Reciprocal>([](double x) { return 1 / x; }));
  add("Floor", 1, function<Opcode::Floor>([](double x) { return std::floor(x); })).is(Discontinuous);
  add("Ceil", 1, function<Opcode::Ceil>([](double x) { return std::ceil(x); })).is(Discontinuous);
  add("Round", 11, function<Opcode::Round>([](double x) { return std::nearbyint(x); })).is(Discontinuous);
  add("Exp", 1, make_vector_function<Opcode::Exp, compute::exp_of>);
  add("Expm1", 29, function<Opcode::Expm1>([](double x) { return std::expm1(x); }));
  add("Log", 1, function<Opcode::Log>([](double x) { return std::log(x); }));
  add("Log1p", 29, function<Opcode::Log1p>([](double x) { return std::log1p(x); }));
  add("Sin", 7, make_vector_function<Opcode::Sin, compute::sin_of>);
  add("Cos", 7, make_vector_function<Opcode::Cos, compute::cos_of>);
  add("Tan", 7, make_tan);
  add("Asin", 7, function<Opcode::Asin>([](double x) { return std::asin(x); }));
  add("Acos", 7, function<Opcode::Acos>([](double x) { return std::acos(x); }));
  add("Atan", 7, function<Opcode::Atan>([](double x) { return std::atan(x); }));
  add("Sinh", 9, library_function([](auto x) { return std::sinh(x); }));
  add("Cosh", 9, library_function([](auto x) { return std::cosh(x); }));
  add("Tanh", 1, make_vector_function<Opcode::Tanh, compute::tanh_of>).is(KeepsFinite);
  add("Asinh", 9, library_function([](auto x) { return std::asinh(x); }));
  add("Acosh", 9, library_function([](auto x) { return std::acosh(x); }));
  add("Atanh", 9, function<Opcode::Atanh>([](double x) { return std::atanh(x); }));

  const KernelFactory erf = function<Opcode::Erf>([](double x) { return std::erf(x); });
  registry.add("Erf", opsets(9, 12), {kNumbers}, erf).is(KeepsFinite);
  add("Erf", 13, erf).is(KeepsFinite);
}

}  // namespace ortolan::impl::cpu
