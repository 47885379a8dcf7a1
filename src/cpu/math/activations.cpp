#include <algorithm>
#include <cmath>
#include <numbers>

#include "cpu/math/elementwise.h"

namespace ortolan::impl::cpu {
namespace {

using compute::Opcode;

constexpr TypeSet kFloat64 = ElementType::Float64;
constexpr int64_t kCost = 16;

// The float64 forms. Programs serve float32.

double sigmoid(double x) {
  const double e = std::exp(-std::abs(x));
  return (x < 0 ? e : 1) / (1 + e);
}
double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
double softsign(double x) { return x / (1 + std::abs(x)); }
double mish(double x) { return x * std::tanh(softplus(x)); }
double gelu(double x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2); }
double gelu_tanh(double x) {
  return x * sigmoid(2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi * (x + 0.044715 * x * x * x));
}
double hard_sigmoid(double x, Coefficients k) { return std::clamp((k.alpha * x) + k.beta, 0.0, 1.0); }
double hard_swish(double x) { return x * hard_sigmoid(x, {1.0 / 6, 0.5}); }
double swish(double x, Coefficients k) { return x * sigmoid(k.alpha * x); }
double leaky_relu(double x, Coefficients k) { return x < 0 ? k.alpha * x : x; }
double thresholded_relu(double x, Coefficients k) { return x > k.alpha ? x : 0; }
double elu(double x, Coefficients k) { return x < 0 ? k.alpha * std::expm1(x) : x; }
double celu(double x, Coefficients k) { return x < 0 ? k.alpha * std::expm1(x / k.alpha) : x; }
double selu(double x, Coefficients k) { return k.beta * elu(x, k); }

template <auto kFunction>
double call(double x, Coefficients k) {
  if constexpr (std::is_invocable_v<decltype(kFunction), double>) {
    return kFunction(x);
  } else {
    return kFunction(x, k);
  }
}

template <auto kFunction>
std::unique_ptr<Kernel> activation(const NodeInfo& node, Opcode opcode, Coefficients coefficients = {}) {
  const auto function = [](double x, Coefficients k) { return call<kFunction>(x, k); };
  return elementwise(node, {program_of(opcode, coefficients), unary_loops<kFloat64>(function), coefficients, kCost});
}

/// An activation of the first input, times the second.
class Gated final : public Elementwise {
 public:
  using Elementwise::Elementwise;

  void infer(Inference& op) const override {
    op.expect_dims(1, op.input(0).dims);
    op.set_output(0, op.input(0).type, op.input(0).dims);
  }
};

template <auto kFunction>
std::unique_ptr<Kernel> gated(const NodeInfo& node, Opcode opcode, Coefficients coefficients = {}) {
  compute::Program program = program_of(opcode, coefficients);
  program.operand_count = 2;
  program.instructions.push_back({Opcode::Mul, 2, 1});
  const auto function = [](double gate, double value, Coefficients k) { return call<kFunction>(gate, k) * value; };
  return std::make_unique<Gated>(node, Formula{.program = program,
                                               .loops = binary_loops<kFloat64>(function),
                                               .coefficients = coefficients,
                                               .loop_cost = kCost,
                                               .broadcasts = false});
}

bool approximates_gelu(NodeInfo& node) { return node.choice("approximate", {"none", "tanh"}, false); }

std::unique_ptr<Kernel> make_relu(NodeInfo& node) {
  const auto relu = []<class T>(T x) { return x < 0 ? T{0} : x; };
  return elementwise(node, {.program = program_of(Opcode::Relu),
                            .loops = unary_loops<kSignedIntegers | kFloat64>(relu),
                            .symbolic = [](Dim x, Dim) { return max(x, 0); }});
}

std::unique_ptr<Kernel> make_shrink(NodeInfo& node) {
  const auto shrink = []<class T>(T x, Coefficients k) {
    const auto limit = static_cast<T>(k.alpha);
    const auto bias = static_cast<T>(k.beta);
    if (x < -limit) return x + bias;
    return x > limit ? x - bias : T{0};
  };
  return elementwise(node, {.loops = unary_loops<kNativeFloats>(shrink),
                            .coefficients = {node.number("lambd", 0.5F), node.number("bias", 0)}});
}

}  // namespace

void add_activation_operators(Registry& registry) {
  registry.add("Relu", since(1), {kFloats | kSignedIntegers}, make_relu).is(Selects | KeepsFinite);
  registry.add("Shrink", since(9), {kNumbers}, make_shrink).is(Discontinuous);

  const auto add = [&](std::string_view name, int first_opset, KernelFactory factory) -> OperatorSpec& {
    return registry.add(name, since(first_opset), {kFloats}, factory);
  };
  add("Sigmoid", 1, [](NodeInfo& node) { return activation<sigmoid>(node, Opcode::Sigmoid); }).is(KeepsFinite);
  add("Softplus", 1, [](NodeInfo& node) { return activation<softplus>(node, Opcode::Softplus); });
  add("Softsign", 1, [](NodeInfo& node) { return activation<softsign>(node, Opcode::Softsign); });
  add("Mish", 18, [](NodeInfo& node) { return activation<mish>(node, Opcode::Mish); });
  add("HardSwish", 14, [](NodeInfo& node) { return activation<hard_swish>(node, Opcode::HardSwish); }).is(KeepsFinite);
  add("HardSigmoid", 1, [](NodeInfo& node) {
    return activation<hard_sigmoid>(node, Opcode::HardSigmoid, {node.number("alpha", 0.2F), node.number("beta", 0.5F)});
  }).is(KeepsFinite);
  add("LeakyRelu", 1, [](NodeInfo& node) {
    return activation<leaky_relu>(node, Opcode::LeakyRelu, {node.number("alpha", 0.01F)});
  }).is(KeepsFinite);
  add("ThresholdedRelu", 1, [](NodeInfo& node) {
    return activation<thresholded_relu>(node, Opcode::ThresholdedRelu, {node.number("alpha", 1)});
  }).is(Discontinuous);
  add("Elu", 1, [](NodeInfo& node) { return activation<elu>(node, Opcode::Elu, {node.number("alpha", 1)}); });
  add("Celu", 12, [](NodeInfo& node) { return activation<celu>(node, Opcode::Celu, {node.number("alpha", 1)}); });
  add("Selu", 6, [](NodeInfo& node) {
    return activation<selu>(node, Opcode::Selu, {node.number("alpha", 1.67326319F), node.number("gamma", 1.05070102F)});
  });
  add("Swish", 24, [](NodeInfo& node) {
    return activation<swish>(node, Opcode::Swish, {node.number("alpha", 1)});
  }).is(KeepsFinite);
  add("Gelu", 20, [](NodeInfo& node) {
    return approximates_gelu(node) ? activation<gelu_tanh>(node, Opcode::GeluTanh)
                                   : activation<gelu>(node, Opcode::Gelu);
  }).is(KeepsFinite);

  registry.add("SwiGLU", since(28), {kFloats, like(0)},
               [](NodeInfo& node) { return gated<swish>(node, Opcode::Swish, {node.number("alpha", 1)}); });
  registry.add("GeGLU", since(29), {kFloats, like(0)}, [](NodeInfo& node) {
    return approximates_gelu(node) ? gated<gelu_tanh>(node, Opcode::GeluTanh) : gated<gelu>(node, Opcode::Gelu);
  });
}

}  // namespace ortolan::impl::cpu
