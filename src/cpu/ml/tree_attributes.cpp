#include "cpu/ml/tree_attributes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>

#include "base/error.h"
#include "provider/attribute_checks.h"

namespace ortolan::impl::cpu {
namespace {

using compute::ForestDescription;
using Comparison = ForestDescription::Comparison;
using Reference = ForestDescription::Reference;

/// In the order of `Comparison`.
constexpr std::array<std::string_view, 6> kBranchModes = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                                          "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};

std::span<const int64_t> read_column(NodeInfo& node, std::string_view name, size_t count, std::string_view what) {
  const std::span<const int64_t> column = node.integers(name);
  expect_length(name, column.size(), static_cast<int64_t>(count), what);
  return column;
}

/// The attributes that both spellings share.
struct NodeColumns {
  NodeColumns(NodeInfo& node, size_t count)
      : features(read_column(node, "nodes_featureids", count, "node")),
        if_true(read_column(node, "nodes_truenodeids", count, "node")),
        if_false(read_column(node, "nodes_falsenodeids", count, "node")),
        missing_is_true(node.integers("nodes_missing_value_tracks_true")) {
    if (!missing_is_true.empty()) read_column(node, "nodes_missing_value_tracks_true", count, "node");
    node.ignore("nodes_hitrates");
    node.ignore("nodes_hitrates_as_tensor");
  }

  ForestDescription::Split split(size_t i, Comparison comparison, double threshold) const {
    expect_index("nodes_featureids", i, features[i], INT64_MAX);
    return {.feature = features[i],
            .comparison = comparison,
            .missing_is_true = !missing_is_true.empty() && missing_is_true[i] != 0,
            .threshold = threshold};
  }

  std::span<const int64_t> features, if_true, if_false, missing_is_true;
};

/// Finds the position of a node in the attributes from its tree and its id.
class NodeDirectory {
 public:
  NodeDirectory(std::span<const int64_t> trees, std::span<const int64_t> ids) {
    entries_.reserve(ids.size());
    for (size_t i = 0; i < ids.size(); ++i) entries_.push_back({trees[i], ids[i], i});
    if (!std::is_sorted(entries_.begin(), entries_.end())) std::sort(entries_.begin(), entries_.end());
    for (size_t i = 1; i < entries_.size(); ++i) {
      if (!is_at(i, entries_[i - 1].tree, entries_[i - 1].id)) continue;
      invalid_graph("tree {} has two nodes with id {}. Export the model again.", entries_[i].tree, entries_[i].id);
    }
  }

  /// `source` names the attribute that asks, for the message.
  size_t find(int64_t tree, int64_t id, std::string_view source) {
    // Ids nearly always count up, so the distance from the last answer is a good guess.
    if (last_ < entries_.size()) last_ += static_cast<size_t>(id) - static_cast<size_t>(entries_[last_].id);
    if (!is_at(last_, tree, id)) {
      last_ = std::lower_bound(entries_.begin(), entries_.end(), Entry{tree, id, 0}) - entries_.begin();
    }
    if (!is_at(last_, tree, id)) {
      invalid_graph("attribute '{}' names node {} of tree {}, which does not exist. Export the model again.", source,
                    id, tree);
    }
    return entries_[last_].position;
  }

  /// For each tree, the position of the node with the lowest id among those that are no child. A tree without such a
  /// node has a cycle, and any node will do to find it.
  std::vector<size_t> roots(const std::vector<bool>& is_child) const {
    std::vector<size_t> roots;
    for (size_t i = 0; i < entries_.size(); ++i) {
      const size_t position = entries_[i].position;
      if (i == 0 || entries_[i].tree != entries_[i - 1].tree) roots.push_back(position);
      if (is_child[roots.back()] && !is_child[position]) roots.back() = position;
    }
    return roots;
  }

 private:
  struct Entry {
    int64_t tree;
    int64_t id;
    size_t position;

    bool operator<(const Entry& other) const { return std::tie(tree, id) < std::tie(other.tree, other.id); }
  };

  bool is_at(size_t index, int64_t tree, int64_t id) const {
    return index < entries_.size() && entries_[index].tree == tree && entries_[index].id == id;
  }

  std::vector<Entry> entries_;
  size_t last_ = 0;
};

Comparison comparison_named(std::string_view mode, size_t position) {
  const auto* const found = std::ranges::find(kBranchModes, mode);
  if (found == kBranchModes.end()) {
    invalid_graph("nodes_modes[{}] is '{}'. It must be LEAF or one of: {}.", position, mode, join(kBranchModes));
  }
  return static_cast<Comparison>(found - kBranchModes.begin());
}

/// Returns what each node of the attributes has become.
std::vector<Reference> read_named_nodes(NodeInfo& node, std::span<const int64_t> trees, NodeDirectory& directory,
                                        ForestDescription& forest) {
  const NodeColumns columns(node, trees.size());
  const std::span<const std::string> modes = node.texts("nodes_modes");
  const std::vector<double> thresholds = read_floats_or_tensor(node, "nodes_values");
  expect_length("nodes_modes", modes.size(), std::ssize(trees), "node");
  expect_length("nodes_values", thresholds.size(), std::ssize(trees), "node");

  std::vector<Reference> references;
  references.reserve(modes.size());
  int64_t split_count = 0;
  for (const std::string_view mode : modes) references.push_back(mode == "LEAF" ? ~forest.leaf_count++ : split_count++);

  std::vector<bool> is_child(trees.size());
  const auto child = [&](int64_t tree, int64_t id, std::string_view source) {
    const size_t position = directory.find(tree, id, source);
    is_child[position] = true;
    return references[position];
  };
  forest.splits.reserve(split_count);
  for (size_t i = 0; i < trees.size(); ++i) {
    if (references[i] < 0) continue;
    auto& split = forest.splits.emplace_back(columns.split(i, comparison_named(modes[i], i), thresholds[i]));
    split.if_true = child(trees[i], columns.if_true[i], "nodes_truenodeids");
    split.if_false = child(trees[i], columns.if_false[i], "nodes_falsenodeids");
  }
  for (const size_t root : directory.roots(is_child)) forest.roots.push_back(references[root]);
  return references;
}

int64_t count_targets(std::span<const int64_t> targets, int64_t stated, std::string_view name) {
  int64_t count = std::max<int64_t>(stated, 1);
  for (size_t i = 0; i < targets.size(); ++i) {
    expect_index(name, i, targets[i], stated > 0 ? stated : INT64_MAX);
    count = std::max(count, targets[i] + 1);
  }
  return count;
}

/// The sets of "membership_values", each of which ends with NaN. The last may go without.
std::vector<std::vector<double>> read_sets(NodeInfo& node) {
  std::vector<std::vector<double>> sets(1);
  for (const double member : read_tensor_numbers(node, "membership_values")) {
    if (std::isnan(member)) {
      sets.emplace_back();
    } else {
      sets.back().push_back(member);
    }
  }
  if (sets.back().empty()) sets.pop_back();
  return sets;
}

void read_indexed_splits(NodeInfo& node, ForestDescription& forest) {
  const std::vector<double> modes = read_tensor_numbers(node, "nodes_modes");
  const std::vector<double> thresholds = read_tensor_numbers(node, "nodes_splits");
  expect_length("nodes_splits", thresholds.size(), std::ssize(modes), "node");
  const NodeColumns columns(node, modes.size());
  const std::span<const int64_t> true_is_leaf = read_column(node, "nodes_trueleafs", modes.size(), "node");
  const std::span<const int64_t> false_is_leaf = read_column(node, "nodes_falseleafs", modes.size(), "node");

  int32_t set_count = 0;
  for (size_t i = 0; i < modes.size(); ++i) {
    const auto child = [&](std::string_view name, int64_t index, bool is_leaf) {
      expect_index(name, i, index, is_leaf ? forest.leaf_count : std::ssize(modes));
      return is_leaf ? ~index : index;
    };
    if (!(modes[i] >= 0 && modes[i] <= static_cast<int>(Comparison::Member))) {
      invalid_graph("nodes_modes[{}] is {}, which names no comparison. It must be in 0..6.", i, modes[i]);
    }
    auto& split = forest.splits.emplace_back(columns.split(i, static_cast<Comparison>(modes[i]), thresholds[i]));
    split.if_true = child("nodes_truenodeids", columns.if_true[i], true_is_leaf[i] != 0);
    split.if_false = child("nodes_falsenodeids", columns.if_false[i], false_is_leaf[i] != 0);
    if (split.comparison == Comparison::Member) split.set = set_count++;
  }
  forest.sets = read_sets(node);
  if (std::ssize(forest.sets) != set_count) {
    invalid_graph("attribute 'membership_values' holds {} sets, but {} nodes test membership. End each set with NaN.",
                  forest.sets.size(), set_count);
  }
}

}  // namespace

ForestDescription read_indexed_trees(NodeInfo& node) {
  ForestDescription forest;
  const std::vector<double> weights = read_tensor_numbers(node, "leaf_weights");
  const std::span<const int64_t> targets = read_column(node, "leaf_targetids", weights.size(), "leaf");
  forest.target_count = count_targets(targets, read_at_least(node, "n_targets", 1, 0), "leaf_targetids");
  forest.leaf_count = std::ssize(weights);
  for (int64_t leaf = 0; leaf < forest.leaf_count; ++leaf) forest.votes.push_back({leaf, targets[leaf], weights[leaf]});

  read_indexed_splits(node, forest);
  for (const int64_t root : node.integers("tree_roots")) {
    expect_index("tree_roots", forest.roots.size(), root, std::ssize(forest.splits));
    forest.roots.push_back(root);
  }
  return forest;
}

ForestDescription read_named_trees(NodeInfo& node, const std::string& prefix, int64_t target_count) {
  ForestDescription forest;
  const std::span<const int64_t> ids = node.integers("nodes_nodeids");
  const std::span<const int64_t> trees = read_column(node, "nodes_treeids", ids.size(), "node");
  NodeDirectory directory(trees, ids);
  const std::vector<Reference> references = read_named_nodes(node, trees, directory, forest);

  const std::string voters_name = prefix + "_nodeids";
  const std::vector<double> weights = read_floats_or_tensor(node, prefix + "_weights");
  const std::span<const int64_t> voters = read_column(node, voters_name, weights.size(), "weight");
  const std::span<const int64_t> voter_trees = read_column(node, prefix + "_treeids", weights.size(), "weight");
  const std::span<const int64_t> targets = read_column(node, prefix + "_ids", weights.size(), "weight");
  forest.target_count = count_targets(targets, target_count, prefix + "_ids");
  forest.votes.reserve(weights.size());
  for (size_t i = 0; i < weights.size(); ++i) {
    // Old converters also give weights to splits, where no row ends.
    const Reference voter = references[directory.find(voter_trees[i], voters[i], voters_name)];
    if (voter < 0) forest.votes.push_back({~voter, targets[i], weights[i]});
  }
  return forest;
}

std::vector<double> read_floats_or_tensor(NodeInfo& node, const std::string& name) {
  const std::span<const float> floats = node.numbers(name);
  std::vector<double> tensor = read_tensor_numbers(node, name + "_as_tensor");
  if (floats.empty()) return tensor;
  if (!tensor.empty()) invalid_graph("it has both attributes '{0}' and '{0}_as_tensor'. Keep just one.", name);
  return {floats.begin(), floats.end()};
}

}  // namespace ortolan::impl::cpu
