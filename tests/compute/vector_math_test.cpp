#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include "compute/elementwise/program.h"
#include "support/each_target.h"

namespace ortolan::impl::compute {
namespace {

using Limits = std::numeric_limits<float>;

struct Function {
  const char* name;
  Opcode opcode;
  double (*exact)(double);
  double ulps;
  /// Further error that is allowed, as a share of the argument.
  double slack = 0;
};

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
double gelu(double x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2); }
double gelu_tanh(double x) { return x * sigmoid(std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x)); }

const auto kFunctions = std::to_array<Function>({
    {"exp", Opcode::Exp, std::exp, 3},
    {"expm1", Opcode::Expm1, std::expm1, 3},
    {"log", Opcode::Log, std::log, 2},
    {"log1p", Opcode::Log1p, std::log1p, 2},
    {"sin", Opcode::Sin, std::sin, 3},
    {"cos", Opcode::Cos, std::cos, 3},
    {"asin", Opcode::Asin, std::asin, 4},
    {"acos", Opcode::Acos, std::acos, 4},
    {"atan", Opcode::Atan, std::atan, 4},
    {"atanh", Opcode::Atanh, std::atanh, 4},
    {"tanh", Opcode::Tanh, std::tanh, 3},
    {"erf", Opcode::Erf, std::erf, 2},
    {"sigmoid", Opcode::Sigmoid, sigmoid, 4},
    {"softplus", Opcode::Softplus, softplus, 4},
    {"mish", Opcode::Mish, [](double x) { return x * std::tanh(softplus(x)); }, 6, 1e-45},
    {"swish", Opcode::Swish, [](double x) { return x * sigmoid(x); }, 4, 1e-45},
    {"gelu", Opcode::Gelu, gelu, 1, 2e-7},
    {"gelu_tanh", Opcode::GeluTanh, gelu_tanh, 1, 2e-7},
});

/// The special values, floats from all over the range, and many where the functions bend.
std::vector<float> arguments() {
  std::vector<float> x{Limits::quiet_NaN()};
  for (const float size :
       {0.0F, Limits::denorm_min(), Limits::min(), 1.0F, 88.72F, 88.73F, 103.9F, Limits::max(), Limits::infinity()}) {
    x.insert(x.end(), {size, -size});
  }
  for (uint64_t bits = 0; bits < 1ULL << 32U; bits += 104729)
    x.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  for (int i = -20000; i <= 20000; ++i) x.push_back(static_cast<float>(i) * 0.000613F);
  return x;
}

double error_in_ulps(float got, double exact, double slack) {
  const auto rounded = static_cast<float>(exact);
  if (std::isnan(rounded)) return std::isnan(got) ? 0 : HUGE_VAL;
  if (std::isinf(rounded) || !std::isfinite(got)) return got == rounded ? 0 : HUGE_VAL;
  const double ulp = std::ldexp(1.0, std::max(std::ilogb(rounded), -126) - 23);
  return std::max(std::abs(got - exact) - slack, 0.0) / ulp;
}

TEST(VectorMath, IsWithinAFewUlpEverywhere) {
  const std::vector<float> x = arguments();
  std::vector<float> y(x.size());
  testing::for_each_target([&] {
    for (const Function& function : kFunctions) {
      run({1, {{.opcode = function.opcode, .alpha = 1}}}, std::array{Operand{x.data(), 0, 1}}, 1, std::ssize(x),
          y.data(), 0);
      double worst = 0;
      float worst_argument = 0;
      for (size_t i = 0; i < x.size(); ++i) {
        const double exact = function.exact(x[i]);
        const double error = error_in_ulps(y[i], exact, std::isfinite(x[i]) ? function.slack * std::abs(x[i]) : 0);
        if (error > worst) std::tie(worst, worst_argument) = std::pair(error, x[i]);
        if (x[i] == 0) {
          EXPECT_EQ(std::signbit(y[i]), std::signbit(exact)) << function.name << " at " << x[i];
        }
      }
      EXPECT_LE(worst, function.ulps) << function.name << " at " << worst_argument;
    }
  });
}

TEST(VectorMath, PowIsWithinAnUlp) {
  const std::vector<float> x = arguments();
  std::vector<float> y(x.size());
  testing::for_each_target([&] {
    for (const float exponent :
         {0.0F, 0.01F, 1.7F, -2.0F, 7.0F, 200.5F, 3e9F, -Limits::infinity(), Limits::quiet_NaN()}) {
      run({1, {{Opcode::PowAlpha, 0, 0, exponent}}}, std::array{Operand{x.data(), 0, 1}}, 1, std::ssize(x), y.data(),
          0);
      double worst = 0;
      for (size_t i = 0; i < x.size(); ++i) {
        worst = std::max(worst, error_in_ulps(y[i], std::pow(double{x[i]}, double{exponent}), 0));
      }
      EXPECT_LE(worst, 1) << "exponent " << exponent;
    }
  });
}

}  // namespace
}  // namespace ortolan::impl::compute
