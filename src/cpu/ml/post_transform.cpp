#include "cpu/ml/post_transform.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/once.h"
#include "compute/elementwise/program.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

template <compute::Opcode Function>
void apply_vectorised(std::span<float> values) {
  const auto& program = once([] { return compute::Program{.instructions = {{Function}}}; });
  const compute::Operand operand{values.data(), 0, 1};
  compute::run(program, {&operand, 1}, 1, std::ssize(values), values.data(), 0);
}

void exponentiate(std::span<float> values) { apply_vectorised<compute::Opcode::Exp>(values); }
void exponentiate(std::span<double> values) {
  for (double& value : values) value = std::exp(value);
}

void logistic(std::span<float> values) { apply_vectorised<compute::Opcode::Sigmoid>(values); }
void logistic(std::span<double> values) {
  for (double& value : values) value = 1 / (1 + std::exp(-value));
}

/// With `skips_zeros`, a score of zero stays zero, and a row of nothing else becomes uniform.
template <class T>
void softmax(std::span<T> scores, size_t width, bool skips_zeros) {
  const auto is_zero = [](T score) { return std::abs(score) <= T(1e-7); };
  for (size_t first = 0; first < scores.size(); first += width) {
    const std::span<T> row = scores.subspan(first, width);
    if (skips_zeros && !std::ranges::all_of(row, is_zero)) {
      std::ranges::replace_if(row, is_zero, -std::numeric_limits<T>::infinity());
    }
    T largest = row[0];
    for (const T score : row) largest = std::max(largest, score);
    for (T& score : row) score -= largest;
  }
  exponentiate(scores);
  for (size_t first = 0; first < scores.size(); first += width) {
    const std::span<T> row = scores.subspan(first, width);
    T sum = 0;
    for (const T score : row) sum += score;
    for (T& score : row) score /= sum;
  }
}

/// The standard normal quantile: Abramowitz and Stegun's estimate 26.2.22, refined by Halley's method.
double probit(double probability) {
  const double tail = std::min(probability, 1 - probability);
  if (tail == 0) return std::copysign(std::numeric_limits<double>::infinity(), probability - 0.5);
  const double t = std::sqrt(-2 * std::log(tail));
  double x = (2.30753 + 0.27061 * t) / (1 + (0.99229 + 0.04481 * t) * t) - t;
  for (int round = 0; round < 3; ++round) {
    const double density = std::exp(-x * x / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
    const double newton = (std::erfc(-x / std::numbers::sqrt2) / 2 - tail) / density;
    x -= newton / (1 + x * newton / 2);
  }
  return probability < 0.5 ? x : -x;
}

}  // namespace

PostTransform read_post_transform(NodeInfo& node) {
  return node.choice("post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}, PostTransform::None);
}

void apply(PostTransform transform, const Tensor& scores) {
  if (transform == PostTransform::None) return;
  dispatch<kNativeFloats>(scores.type(), [&]<class T>() {
    const std::span<T> values = scores.mutable_span<T>();
    if (transform == PostTransform::Logistic) {
      logistic(values);
    } else if (transform == PostTransform::Probit) {
      for (T& value : values) value = static_cast<T>(probit(value));
    } else {
      softmax(values, static_cast<size_t>(scores.dim(1)), transform == PostTransform::SoftmaxZero);
    }
  });
}

}  // namespace ortolan::impl::cpu
