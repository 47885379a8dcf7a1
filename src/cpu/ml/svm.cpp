#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <vector>

#include "base/check_cancelled.h"
#include "compute/reduce/weighted_sum.h"
#include "cpu/ml/predictor.h"
#include "cpu/ml/support_vectors.h"
#include "memory/scratch.h"
#include "provider/attribute_checks.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

/// Nothing for an SVM without support vectors, which is a linear model on the features themselves.
std::optional<SupportVectors> read_support_vectors(NodeInfo& node, int64_t count) {
  if (count > 0) return SupportVectors(node, count);
  for (const char* name : {"support_vectors", "kernel_type", "kernel_params"}) node.ignore(name);
  return std::nullopt;
}

/// The coefficients, as rows that share the first "rho" as their bias.
AffineMap read_coefficients(NodeInfo& node, int64_t outputs) {
  const std::span<const float> rho = node.numbers("rho");
  if (rho.empty()) expect_length("rho", 0, 1, "decision");
  expect_rows("coefficients", node.numbers("coefficients").size(), outputs, "scores");
  return {node.numbers("coefficients"), std::vector<float>(outputs, rho[0])};
}

class SVMRegressor final : public Predictor {
 public:
  explicit SVMRegressor(NodeInfo& node)
      : vectors_(read_support_vectors(node, read_at_least(node, "n_supports", 0, 0))),
        decision_(read_coefficients(node, 1)),
        gives_sign_(node.flag("one_class")) {
    if (vectors_) expect_length("coefficients", decision_.inputs(), vectors_->count(), "support vector");
    declare({vectors_ ? vectors_->feature_count() : decision_.inputs(), 1,
             vectors_ ? vectors_->row_cost() : decision_.row_cost(), read_post_transform(node)});
  }

 private:
  void predict(const Block& block) const override {
    const int64_t rows = block.rows.dim(0);
    const Scratch<float> similarities(vectors_ ? rows * vectors_->count() : 0);
    if (vectors_) vectors_->compare(block.rows.data<float>(), rows, similarities.data(), *block.threads);
    decision_.apply(vectors_ ? similarities.data() : block.rows.data<float>(), rows, block.scores.mutable_data<float>(),
                    *block.threads);
    if (!gives_sign_) return;
    for (float& score : block.scores.mutable_span<float>()) score = score > 0 ? 1 : -1;
  }

  std::optional<SupportVectors> vectors_;
  AffineMap decision_;
  bool gives_sign_;
};

/// Finds the probabilities p of the classes that best agree with those of each class winning against each other, by the
/// second method of Wu, Lin and Weng (2004): minimise p'Qp with p summing to 1. It stops where LIBSVM stops, which is
/// early enough to show in the result.
void couple(const double* wins, int64_t classes, float* probabilities) {
  const Scratch<double> q(classes * classes);
  const Scratch<double> p(classes);
  const Scratch<double> gradient(classes);
  std::ranges::fill(p, 1 / static_cast<double>(classes));
  for (int64_t i = 0; i < classes; ++i) {
    double losses = 0;
    for (int64_t j = 0; j < classes; ++j) {
      q[i * classes + j] = -wins[j * classes + i] * wins[i * classes + j];
      losses += wins[j * classes + i] * wins[j * classes + i];
    }
    q[i * classes + i] = losses;
  }

  const double tolerance = 0.005 / static_cast<double>(classes);
  Progress progress;
  for (int64_t round = 0; round < std::max<int64_t>(100, classes); ++round) {
    progress.add(q.size());
    double objective = 0;
    for (int64_t i = 0; i < classes; ++i) {
      gradient[i] = std::inner_product(p.begin(), p.end(), &q[i * classes], 0.0);
      objective += p[i] * gradient[i];
    }
    if (std::ranges::none_of(gradient, [&](double slope) { return std::abs(slope - objective) >= tolerance; })) break;
    for (int64_t i = 0; i < classes; ++i) {
      const double* row = &q[i * classes];
      const double change = (objective - gradient[i]) / row[i];
      const double shrink = 1 / (1 + change);
      objective = (objective + change * (change * row[i] + 2 * gradient[i])) * shrink * shrink;
      p[i] += change;
      for (int64_t j = 0; j < classes; ++j) {
        gradient[j] = (gradient[j] + change * row[j]) * shrink;
        p[j] *= shrink;
      }
    }
  }
  std::ranges::transform(p, probabilities, [](double value) { return static_cast<float>(value); });
}

/// Each pair of classes has a decision, which is positive for the first. The class that wins most of them is chosen.
/// The scores are the classes' probabilities if the model is calibrated, and otherwise the decisions.
class SVMClassifier final : public Predictor {
 public:
  explicit SVMClassifier(NodeInfo& node) {
    const Tensor labels = read_labels(node, "classlabels_ints");
    const PostTransform transform = read_post_transform(node);
    classes_ = labels.size();
    vectors_ = read_support_vectors(node, count_vectors(node));
    if (!vectors_) {
      for (const char* name : {"prob_a", "prob_b"}) node.ignore(name);
      linear_ = read_coefficients(node, classes_);
      declare({linear_.inputs(), classes_, linear_.row_cost(), transform, labels});
      return;
    }
    if (classes_ == 1) invalid_graph("it has support vectors but only one class label. Give at least two.");
    read_class_coefficients(node, vectors_->count());
    rho_ = read_for_each_pair(node, "rho");
    if (!node.numbers("prob_a").empty() || !node.numbers("prob_b").empty()) {
      slopes_ = read_for_each_pair(node, "prob_a");
      offsets_ = read_for_each_pair(node, "prob_b");
    }
    const int64_t scores = classes_ == 2 || !slopes_.empty() ? classes_ : std::ssize(rho_);
    declare({vectors_->feature_count(), scores, vectors_->row_cost() + 16 * std::ssize(rho_), transform, labels});
  }

 private:
  static int64_t count_vectors(NodeInfo& node) {
    const std::span<const int64_t> counts = node.integers("vectors_per_class");
    int64_t total = 0;
    for (size_t i = 0; i < counts.size(); ++i) {
      expect_index("vectors_per_class", i, counts[i], INT64_MAX);
      total = checked_add(total, counts[i]);
    }
    return total;
  }

  void read_class_coefficients(NodeInfo& node, int64_t total) {
    const std::span<const int64_t> counts = node.integers("vectors_per_class");
    const std::span<const float> coefficients = node.numbers("coefficients");
    expect_length("vectors_per_class", counts.size(), classes_, "class");
    expect_length("coefficients", coefficients.size(), (classes_ - 1) * total, "support vector and other class");
    coefficients_.assign(coefficients.begin(), coefficients.end());
    class_starts_.resize(counts.size() + 1);
    std::partial_sum(counts.begin(), counts.end(), class_starts_.begin() + 1);
  }

  std::vector<float> read_for_each_pair(NodeInfo& node, std::string_view name) const {
    const std::span<const float> values = node.numbers(name);
    expect_length(name, values.size(), classes_ * (classes_ - 1) / 2, "pair of classes");
    return {values.begin(), values.end()};
  }

  void predict(const Block& block) const override {
    const int64_t rows = block.rows.dim(0);
    auto* scores = block.scores.mutable_data<float>();
    if (!vectors_) {
      linear_.apply(block.rows.data<float>(), rows, scores, *block.threads);
      choose_highest(block);
      return;
    }
    const Scratch<float> similarities(rows * vectors_->count());
    vectors_->compare(block.rows.data<float>(), rows, similarities.data(), *block.threads);

    const Scratch<double> table(std::ssize(rho_) * rows);
    decide(similarities.data(), rows, table.data());

    const Scratch<float> decisions(std::ssize(rho_));
    Progress progress;
    for (int64_t row = 0; row < rows; ++row) {
      progress.add(64 * decisions.size());
      for (int64_t pair = 0; pair < decisions.size(); ++pair)
        decisions[pair] = static_cast<float>(table[pair * rows + row]);
      block.classes[row] = winner(decisions.data());
      write_scores(decisions.span(), scores + row * block.scores.dim(1));
    }
  }

  /// Fills in `decisions`, which is [pairs, rows].
  void decide(const float* similarities, int64_t rows, double* decisions) const {
    const auto add_share = [&](int64_t own, int64_t rival, std::span<double> sums) {
      const int64_t first = class_starts_[own];
      const int64_t row = rival < own ? rival : rival - 1;
      const auto weights =
          std::span(coefficients_).subspan(row * vectors_->count() + first, class_starts_[own + 1] - first);
      compute::add_weighted_sums(similarities + first, vectors_->count(), weights, sums);
    };
    for (int64_t i = 0, pair = 0; i < classes_; ++i) {
      for (int64_t j = i + 1; j < classes_; ++j, ++pair) {
        const std::span sums(decisions + pair * rows, rows);
        std::ranges::fill(sums, rho_[pair]);
        add_share(i, j, sums);
        add_share(j, i, sums);
      }
    }
  }

  int64_t winner(const float* decisions) const {
    const Scratch<int64_t> votes(classes_);
    std::ranges::fill(votes, 0);
    for (int64_t i = 0; i < classes_; ++i) {
      for (int64_t j = i + 1; j < classes_; ++j) ++votes[*decisions++ > 0 ? i : j];
    }
    return std::ranges::max_element(votes) - votes.begin();
  }

  void write_scores(std::span<const float> decisions, float* scores) const {
    if (slopes_.empty()) {
      if (classes_ == 2) *scores++ = -decisions[0];
      std::ranges::copy(decisions, scores);
      return;
    }
    constexpr double kLeast = 1e-7;
    const Scratch<double> wins(classes_ * classes_);
    for (int64_t i = 0, pair = 0; i < classes_; ++i) {
      wins[i * classes_ + i] = 0;
      for (int64_t j = i + 1; j < classes_; ++j, ++pair) {
        const double odds_against = std::exp(decisions[pair] * slopes_[pair] + offsets_[pair]);
        wins[i * classes_ + j] = std::clamp(1 / (1 + odds_against), kLeast, 1 - kLeast);
        wins[j * classes_ + i] = 1 - wins[i * classes_ + j];
      }
    }
    couple(wins.data(), classes_, scores);
  }

  int64_t classes_;
  std::optional<SupportVectors> vectors_;
  /// Without vectors, the whole model.
  AffineMap linear_;
  /// Where the vectors of each class begin, and where the last end.
  std::vector<int64_t> class_starts_;
  /// [classes - 1, vectors]: each vector has one for each class other than its own.
  std::vector<float> coefficients_;
  std::vector<float> rho_;
  // Platt's sigmoid for each pair, if the model is calibrated.
  std::vector<float> slopes_;
  std::vector<float> offsets_;
};

}  // namespace

void add_svm_operators(Registry& registry) {
  registry.add(kMlDomain, "SVMRegressor", since(1), {kFeatureTypes}, make<SVMRegressor>);
  registry.add(kMlDomain, "SVMClassifier", since(1), {kFeatureTypes}, make<SVMClassifier>, outputs(2));
}

}  // namespace ortolan::impl::cpu
