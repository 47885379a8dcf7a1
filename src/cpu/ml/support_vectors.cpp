#include "cpu/ml/support_vectors.h"

#include <algorithm>
#include <cmath>

#include "memory/scratch.h"
#include "provider/attribute_checks.h"

namespace ortolan::impl::cpu {

SupportVectors::SupportVectors(NodeInfo& node, int64_t count)
    : count_(count),
      feature_count_(std::ssize(node.numbers("support_vectors")) / count),
      function_(node.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"}, Function::Linear)) {
  const std::span<const float> vectors = node.numbers("support_vectors");
  const std::span<const float> parameters = node.numbers("kernel_params");
  expect_rows("support_vectors", vectors.size(), count, "vectors");
  if (function_ == Function::Linear) {
    products_ = {vectors, std::vector<float>(count)};
    return;
  }
  expect_length("kernel_params", parameters.size(), 3, "of gamma, coef0 and degree");
  gamma_ = parameters[0];
  degree_ = parameters[2];
  if (function_ == Function::Radial) {
    prepare_radial(vectors);
    return;
  }
  std::vector<float> scaled(vectors.begin(), vectors.end());
  for (float& element : scaled) element *= gamma_;
  products_ = {scaled, std::vector<float>(count, parameters[1])};
  if (function_ == Function::Sigmoid) finish_.instructions = {{compute::Opcode::Tanh}};
}

/// |x - v|^2 = |x|^2 - 2 x.v + |v|^2 makes the distances one matrix product, but its terms cancel. Measuring from the
/// vectors' mean keeps them small; where even that would cost accuracy, the differences are taken one by one.
void SupportVectors::prepare_radial(std::span<const float> vectors) {
  constexpr double kLargestTerm = 32;
  finish_.instructions = {{compute::Opcode::Exp}};
  centre_.resize(feature_count_);
  for (size_t i = 0; i < vectors.size(); ++i) centre_[i % centre_.size()] += vectors[i] / static_cast<float>(count_);

  std::vector<float> weights;
  std::vector<float> bias;
  for (int64_t vector = 0; vector < count_; ++vector) {
    double square = 0;
    for (int64_t i = 0; i < feature_count_; ++i) {
      const float offset = vectors[vector * feature_count_ + i] - centre_[i];
      square += double{offset} * offset;
      weights.push_back(2 * gamma_ * offset);
    }
    weights.push_back(-gamma_);
    bias.push_back(static_cast<float>(-gamma_ * square));
  }
  if (std::ranges::all_of(bias, [](float term) { return std::abs(term) <= kLargestTerm; })) {
    products_ = {weights, bias};
    return;
  }
  centre_.clear();
  for (int64_t i = 0; i < feature_count_; ++i) {
    for (int64_t vector = 0; vector < count_; ++vector) transposed_.push_back(vectors[vector * feature_count_ + i]);
  }
}

void SupportVectors::compare(const float* features, int64_t rows, float* similarities, const Threads& threads) const {
  if (function_ != Function::Radial) {
    products_.apply(features, rows, similarities, threads);
  } else if (!centre_.empty()) {
    radial_exponents_by_products(features, rows, similarities, threads);
  } else {
    for (int64_t row = 0; row < rows; ++row) {
      radial_exponents_by_differences(features + row * feature_count_, similarities + row * count_);
    }
  }
  const int64_t size = rows * count_;
  if (function_ == Function::Polynomial) raise({similarities, similarities + size});
  const compute::Operand operand{similarities, 0, 1};
  if (!finish_.instructions.empty()) compute::run(finish_, {&operand, 1}, 1, size, similarities, 0);
}

void SupportVectors::radial_exponents_by_products(const float* features, int64_t rows, float* exponents,
                                                  const Threads& threads) const {
  // Each row is followed by its squared length.
  const Scratch<float> centred(rows * products_.inputs());
  float* next = centred.data();
  for (int64_t row = 0; row < rows; ++row) {
    double square = 0;
    for (const float mean : centre_) {
      const float offset = *next++ = *features++ - mean;
      square += double{offset} * offset;
    }
    *next++ = static_cast<float>(square);
  }
  products_.apply(centred.data(), rows, exponents, threads);
}

void SupportVectors::radial_exponents_by_differences(const float* row, float* exponents) const {
  const int64_t count = count_;
  std::fill_n(exponents, count, 0.0F);
  for (int64_t i = 0; i < feature_count_; ++i) {
    const float feature = row[i];
    const float* column = transposed_.data() + i * count;
    for (int64_t v = 0; v < count; ++v) exponents[v] += (feature - column[v]) * (feature - column[v]);
  }
  const float factor = -gamma_;
  for (int64_t v = 0; v < count; ++v) exponents[v] *= factor;
}

void SupportVectors::raise(std::span<float> values) const {
  if (degree_ == 2) {
    for (float& value : values) value *= value;
  } else if (degree_ == 3) {
    for (float& value : values) value *= value * value;
  } else {
    for (float& value : values) value = std::pow(value, degree_);
  }
}

}  // namespace ortolan::impl::cpu
