#include <vector>

#include "cpu/ml/affine_map.h"
#include "cpu/ml/predictor.h"
#include "provider/attribute_checks.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

AffineMap read_map(NodeInfo& node, int64_t outputs, std::string_view what) {
  const std::span<const float> coefficients = node.numbers("coefficients");
  const std::span<const float> intercepts = node.numbers("intercepts");
  expect_rows("coefficients", coefficients.size(), outputs, what);
  if (intercepts.empty()) return {coefficients, std::vector<float>(outputs)};
  expect_length("intercepts", intercepts.size(), outputs, "score");
  return {coefficients, intercepts};
}

class LinearRegressor final : public Predictor {
 public:
  explicit LinearRegressor(NodeInfo& node) : map_(read_map(node, read_at_least(node, "targets", 1, 1), "targets")) {
    declare({map_.inputs(), map_.outputs(), map_.row_cost(), read_post_transform(node)});
  }

 private:
  void predict(const Block& block) const override {
    map_.apply(block.rows.data<float>(), block.rows.dim(0), block.scores.mutable_data<float>(), *block.threads);
  }

  AffineMap map_;
};

class LinearClassifier final : public Predictor {
 public:
  explicit LinearClassifier(NodeInfo& node) {
    const Tensor labels = read_labels(node, "classlabels_ints");
    const bool is_margin = labels.size() == 2 && node.numbers("intercepts").size() == 1;
    map_ = is_margin ? read_margin(node) : read_map(node, labels.size(), "classes");
    node.ignore("multi_class");  // It tells how the model was fitted; post_transform has the consequence.
    declare({map_.inputs(), map_.outputs(), map_.row_cost(), read_post_transform(node), labels});
  }

 private:
  /// A single score for two classes speaks for the second, and its negative for the first.
  static AffineMap read_margin(NodeInfo& node) {
    const std::span<const float> coefficients = node.numbers("coefficients");
    const float intercept = node.numbers("intercepts")[0];
    expect_rows("coefficients", coefficients.size(), 1, "score");
    std::vector<float> both;
    for (const float coefficient : coefficients) both.push_back(-coefficient);
    both.insert(both.end(), coefficients.begin(), coefficients.end());
    return {both, std::vector{-intercept, intercept}};
  }

  void predict(const Block& block) const override {
    map_.apply(block.rows.data<float>(), block.rows.dim(0), block.scores.mutable_data<float>(), *block.threads);
    choose_highest(block);
  }

  AffineMap map_;
};

}  // namespace

void add_linear_model_operators(Registry& registry) {
  registry.add(kMlDomain, "LinearRegressor", since(1), {kFeatureTypes}, make<LinearRegressor>);
  registry.add(kMlDomain, "LinearClassifier", since(1), {kFeatureTypes}, make<LinearClassifier>, outputs(2));
}

}  // namespace ortolan::impl::cpu
