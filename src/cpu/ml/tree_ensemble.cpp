#include <algorithm>

#include "compute/forest/forest.h"
#include "cpu/ml/predictor.h"
#include "cpu/ml/tree_attributes.h"
#include "memory/scratch.h"
#include "provider/attribute_checks.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

using compute::ForestDescription;
using Aggregate = ForestDescription::Aggregate;

/// One value for each target; a single one serves all.
std::vector<double> read_base_values(NodeInfo& node, int64_t target_count) {
  std::vector<double> values = read_floats_or_tensor(node, "base_values");
  if (values.size() > 1) expect_length("base_values", values.size(), target_count, "score");
  return values;
}

/// An attribute that numbers the members of an enumeration, up to `last`.
template <class Enum>
Enum read_code(NodeInfo& node, std::string_view name, Enum fallback, Enum last) {
  const int64_t code = node.integer(name, static_cast<int64_t>(fallback));
  if (code < 0 || code > static_cast<int64_t>(last)) {
    invalid_graph("attribute '{}' is {}. It must be in 0..{}.", name, code, static_cast<int>(last));
  }
  return static_cast<Enum>(code);
}

/// What the three operators share.
class TreeModel : public Predictor {
 protected:
  struct Parts {
    ForestDescription trees;
    /// Added to the scores: none, one for all, or one for each.
    std::vector<double> base_values;
    Signature signature;
    /// Where a classifier's trees score only the second of two classes: what the two scores add up to.
    std::optional<double> binary_total;
    /// If the votes name that class, the first keeps this score, and the total serves only to choose the label.
    std::optional<double> first_score;
  };

  explicit TreeModel(Parts parts)
      : Predictor({.computes_in_float32 = true}),
        forest_(parts.trees),
        base_values_(std::move(parts.base_values)),
        binary_total_(parts.binary_total),
        first_score_(parts.first_score) {
    base_values_.resize(forest_.target_count(), base_values_.empty() ? 0 : base_values_[0]);
    Signature& signature = parts.signature;
    signature.feature_count = forest_.feature_count();
    signature.score_count = binary_total_ ? 2 : forest_.target_count();
    signature.row_cost = forest_.row_cost();
    signature.takes_wider_rows = true;
    signature.takes_float64 = true;
    declare(std::move(signature));
  }

  void predict(const Block& block) const override {
    const int64_t count = block.rows.dim(0);
    const int64_t targets = forest_.target_count();
    const Scratch<double> sums(count * targets);
    dispatch<kNativeFloats>(block.rows.type(), [&]<class T>() {
      forest_.score(block.rows.data<T>(), count, block.rows.dim(1), sums.data());
    });
    dispatch<kNativeFloats>(block.scores.type(), [&]<class T>() {
      T* next = block.scores.mutable_data<T>();
      for (const double* row = sums.begin(); row != sums.end(); row += targets) {
        if (binary_total_) *next++ = static_cast<T>(*binary_total_) - static_cast<T>(row[0] + base_values_[0]);
        for (int64_t i = 0; i < targets; ++i) *next++ = static_cast<T>(row[i] + base_values_[i]);
      }
    });
  }

  void restore_first_score(const Block& block) const {
    for (int64_t row = 0; first_score_ && row < block.scores.dim(0); ++row)
      block.scores.mutable_data<float>()[2 * row] = static_cast<float>(*first_score_);
  }

 private:
  compute::Forest forest_;
  std::vector<double> base_values_;
  std::optional<double> binary_total_;
  std::optional<double> first_score_;
};

class TreeEnsemble final : public TreeModel {
 public:
  explicit TreeEnsemble(NodeInfo& node) : TreeModel(read(node)) {}

 private:
  static Parts read(NodeInfo& node) {
    Parts parts{read_indexed_trees(node)};
    parts.trees.aggregate = read_code(node, "aggregate_function", Aggregate::Sum, Aggregate::Max);
    parts.signature.transform = read_code(node, "post_transform", PostTransform::None, PostTransform::Probit);
    parts.signature.keeps_type = true;
    return parts;
  }
};

class TreeEnsembleRegressor final : public TreeModel {
 public:
  explicit TreeEnsembleRegressor(NodeInfo& node) : TreeModel(read(node)) {}

 private:
  static Parts read(NodeInfo& node) {
    Parts parts{read_named_trees(node, "target", read_at_least(node, "n_targets", 1, 0))};
    parts.trees.aggregate = node.choice("aggregate_function", {"AVERAGE", "SUM", "MIN", "MAX"}, Aggregate::Sum);
    parts.base_values = read_base_values(node, parts.trees.target_count);
    parts.signature.transform = read_post_transform(node);
    return parts;
  }
};

class TreeEnsembleClassifier final : public TreeModel {
 public:
  explicit TreeEnsembleClassifier(NodeInfo& node) : TreeModel(read(node)) {}

 private:
  static Parts read(NodeInfo& node) {
    const Tensor labels = read_labels(node, "classlabels_int64s");
    Parts parts{read_named_trees(node, "class", labels.size())};
    parts.base_values = read_base_values(node, labels.size());
    parts.signature.transform = read_post_transform(node);
    parts.signature.labels = labels;
    if (labels.size() == 2) recognise_binary(parts);
    return parts;
  }

  /// Converters give a model of two classes a single score, under either class id, which stands for the second class.
  /// It is a probability if nothing is negative and nothing is left to squash it, and otherwise a margin.
  static void recognise_binary(Parts& parts) {
    std::vector<ForestDescription::Vote>& votes = parts.trees.votes;
    if (votes.empty()) return;
    const int64_t id = votes[0].target;
    if (std::ranges::any_of(votes, [&](const auto& vote) { return vote.target != id; })) return;
    for (auto& vote : votes) vote.target = 0;
    parts.trees.target_count = 1;
    if (id == 1) parts.first_score = parts.base_values.size() == 2 ? parts.base_values[0] : 0;
    if (parts.base_values.size() == 2) parts.base_values = {parts.base_values[id]};

    const PostTransform transform = parts.signature.transform;
    const bool is_probability = (transform == PostTransform::None || transform == PostTransform::Probit) &&
                                (parts.base_values.empty() || parts.base_values[0] >= 0) &&
                                std::ranges::all_of(votes, [](const auto& vote) { return vote.weight >= 0; });
    parts.binary_total = is_probability ? 1 : 0;
  }

  void predict(const Block& block) const override {
    TreeModel::predict(block);
    choose_highest(block);
    restore_first_score(block);
  }
};

}  // namespace

void add_tree_ensemble_operators(Registry& registry) {
  registry.add(kMlDomain, "TreeEnsemble", since(5), {kNativeFloats | ElementType::Float16}, make<TreeEnsemble>);
  registry.add(kMlDomain, "TreeEnsembleRegressor", since(1), {kFeatureTypes}, make<TreeEnsembleRegressor>);
  registry.add(kMlDomain, "TreeEnsembleClassifier", since(1), {kFeatureTypes}, make<TreeEnsembleClassifier>,
               outputs(2));
}

}  // namespace ortolan::impl::cpu
