#include "cpu/recurrent/activation.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"

namespace ortolan::impl::cpu {
namespace {

using compute::Opcode;

struct Kind {
  std::string_view name;
  std::optional<Opcode> opcode;
  /// The defaults of the parameters that it takes.
  std::optional<float> alpha;
  std::optional<float> beta;
  double (*function)(double x, double alpha, double beta);
};

// clang-format off
constexpr std::array<Kind, 11> kKinds{{
    {"Sigmoid", Opcode::Sigmoid, {}, {}, [](double x, double, double) { return 1 / (1 + std::exp(-x)); }},
    {"Tanh", Opcode::Tanh, {}, {}, [](double x, double, double) { return std::tanh(x); }},
    {"Relu", Opcode::Relu, {}, {}, [](double x, double, double) { return x < 0 ? 0 : x; }},
    {"Affine", {}, 1, 0, [](double x, double a, double b) { return a * x + b; }},
    {"LeakyRelu", Opcode::LeakyRelu, 0.01F, {}, [](double x, double a, double) { return x < 0 ? a * x : x; }},
    {"ThresholdedRelu", {}, 1, {}, [](double x, double a, double) { return x < a ? 0 : x; }},
    {"ScaledTanh", {}, 1, 1, [](double x, double a, double b) { return a * std::tanh(b * x); }},
    {"HardSigmoid", Opcode::HardSigmoid, 0.2F, 0.5F,
     [](double x, double a, double b) { return std::clamp(a * x + b, 0.0, 1.0); }},
    {"Elu", Opcode::Elu, 1, {}, [](double x, double a, double) { return x < 0 ? a * std::expm1(x) : x; }},
    {"Softsign", Opcode::Softsign, {}, {}, [](double x, double, double) { return x / (1 + std::abs(x)); }},
    {"Softplus", Opcode::Softplus, {}, {},
     [](double x, double, double) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }},
}};
// clang-format on

/// Exporters differ in the case of these names.
const Kind& find_kind(std::string_view name) {
  const auto lower = [](char letter) { return letter | 0x20; };
  std::vector<std::string> names;
  for (const Kind& kind : kKinds) {
    if (std::ranges::equal(kind.name, name, {}, lower, lower)) return kind;
    names.emplace_back(kind.name);
  }
  invalid_graph("the activation '{}' is unknown. Use one of: {}.", std::string(name), join(names));
}

/// Only the activations that take a parameter use one up.
float take(std::span<const float>& given, std::optional<float> fallback) {
  if (!fallback || given.empty()) return fallback.value_or(0);
  return std::exchange(given, given.subspan(1)).front();
}

}  // namespace

std::vector<Activation> Activation::read(NodeInfo& node, std::span<const std::string_view> defaults,
                                         int64_t directions) {
  const std::span<const std::string> names = node.texts("activations");
  std::span<const float> alphas = node.numbers("activation_alpha");
  std::span<const float> betas = node.numbers("activation_beta");
  std::vector<Activation> activations(defaults.size() * directions);
  // RNN's own default lists two, whatever the direction.
  if (!names.empty() && names.size() != activations.size() && names.size() != 2 * defaults.size()) {
    invalid_graph("it lists {} activations, but needs {}. Give {} for each direction.", names.size(),
                  activations.size(), defaults.size());
  }
  for (size_t i = 0; i < activations.size(); ++i) {
    const Kind& kind = find_kind(names.empty() ? defaults[i % defaults.size()] : names[i]);
    Activation& activation = activations[i];
    activation.name_ = kind.name;
    activation.function_ = kind.function;
    activation.alpha_ = take(alphas, kind.alpha);
    activation.beta_ = take(betas, kind.beta);
    if (kind.opcode) activation.program_.instructions = {{*kind.opcode, 0, 0, activation.alpha_, activation.beta_}};
  }
  return activations;
}

template <class T>
void Activation::apply(T* x, int64_t count) const {
  if constexpr (std::is_same_v<T, float>) {
    const compute::Operand operand{x, count, 1};
    if (!program_.instructions.empty()) return run(program_, std::span(&operand, 1), 1, count, x, count);
  }
  for (int64_t i = 0; i < count; ++i) x[i] = static_cast<T>(function_(x[i], alpha_, beta_));
}

template void Activation::apply(float*, int64_t) const;
template void Activation::apply(double*, int64_t) const;

}  // namespace ortolan::impl::cpu
