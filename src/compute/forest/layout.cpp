#include "compute/forest/layout.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <unordered_map>
#include <utility>

#include "base/error.h"

namespace ortolan::impl::compute {
namespace {

using Comparison = ForestDescription::Comparison;
using Leaves = ForestLayout::Leaves;
using Reference = ForestDescription::Reference;
using Split = ForestDescription::Split;
using Vote = ForestDescription::Vote;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Leads to child 0 if the column is below the threshold or, unless it is strict, equal to it.
struct Test {
  double threshold = 0;
  bool strict = false;
  int64_t column = 0;
  std::array<Reference, 2> children{};
};

/// For each split, how many splits lead to it, counted once for each of their branches.
std::vector<int64_t> count_parents(const std::vector<Split>& splits) {
  std::vector<int64_t> parents(splits.size());
  for (const Split& split : splits) {
    for (const Reference child : {split.if_true, split.if_false}) {
      if (child >= 0) ++parents[child];
    }
  }
  return parents;
}

/// Removes splits without parents until none is left. One that stays is on or below a cycle.
void check_for_cycles(const std::vector<Split>& splits) {
  std::vector<int64_t> parents = count_parents(splits);
  std::vector<Reference> orphans;
  orphans.reserve(splits.size());
  for (Reference split = 0; split < std::ssize(splits); ++split) {
    if (parents[split] == 0) orphans.push_back(split);
  }
  for (size_t i = 0; i < orphans.size(); ++i) {
    for (const Reference child : {splits[orphans[i]].if_true, splits[orphans[i]].if_false}) {
      if (child >= 0 && --parents[child] == 0) orphans.push_back(child);
    }
  }
  if (orphans.size() == splits.size()) return;
  const auto first = std::ranges::find_if(parents, [](int64_t count) { return count > 0; }) - parents.begin();
  invalid_graph(
      "a tree has a cycle, at or above branch node number {} (on feature {}): a node leads back to itself. Export the "
      "model again.",
      first, splits[first].feature);
}

/// Turns split i into test i, and a test for membership into a binary search with further tests.
class Lowering {
 public:
  Lowering(const ForestDescription& forest, ForestLayout& layout)
      : forest_(&forest), layout_(&layout), tests_(forest.splits.size()), parents_(count_parents(forest.splits)) {}

  std::vector<Test> run() && {
    const std::vector<Split>& splits = forest_->splits;
    for (const Reference root : forest_->roots) {
      if (root >= 0) ++parents_[root];
    }
    std::vector<bool> absorbed(splits.size());
    for (const Split& split : splits) {
      if (continues_chain(split)) absorbed[split.if_false] = true;
    }
    for (size_t i = 0; i < splits.size(); ++i) {
      if (absorbed[i]) continue;
      const Test test = lower(splits[i]);
      tests_[i] = test;
    }
    return std::move(tests_);
  }

 private:
  /// Converters spell a set of categories as a chain of tests for equality that share their true branch.
  bool continues_chain(const Split& split) const {
    if (split.comparison != Comparison::Equal || split.if_false < 0 || parents_[split.if_false] != 1) return false;
    const Split& next = forest_->splits[split.if_false];
    return next.comparison == Comparison::Equal && next.feature == split.feature && next.if_true == split.if_true;
  }

  Test lower(const Split& split) {
    switch (split.comparison) {
      case Comparison::Equal: return lower_chain(split);
      case Comparison::NotEqual:
        return lower_set({split.threshold}, split.feature, {split.if_true, split.if_false}, !split.missing_is_true);
      case Comparison::Member:
        return lower_set(forest_->sets[split.set], split.feature, {split.if_false, split.if_true},
                         split.missing_is_true);
      default: return lower_ordered(split);
    }
  }

  Test lower_ordered(const Split& split) {
    if (std::isnan(split.threshold)) {
      return {-kInfinity, true, column(split.feature, !split.missing_is_true), {split.if_true, split.if_false}};
    }
    const bool true_is_high = split.comparison == Comparison::AtLeast || split.comparison == Comparison::Greater;
    const bool strict = split.comparison == Comparison::Less || split.comparison == Comparison::AtLeast;
    Test test{split.threshold, strict, column(split.feature, split.missing_is_true == true_is_high)};
    test.children = {split.if_true, split.if_false};
    if (true_is_high) std::swap(test.children[0], test.children[1]);
    return test;
  }

  Test lower_chain(const Split& first) {
    std::vector<double> members{first.threshold};
    bool missing_is_member = first.missing_is_true;
    const Split* last = &first;
    while (continues_chain(*last)) {
      last = &forest_->splits[last->if_false];
      members.push_back(last->threshold);
      missing_is_member |= last->missing_is_true;
    }
    return lower_set(std::move(members), first.feature, {last->if_false, first.if_true}, missing_is_member);
  }

  /// Members lead to outcome 1, all else to outcome 0.
  Test lower_set(std::vector<double> members, int64_t feature, std::array<Reference, 2> outcomes,
                 bool missing_is_member) {
    std::erase_if(members, [](double member) { return std::isnan(member); });
    std::ranges::sort(members);
    members.erase(std::unique(members.begin(), members.end()), members.end());
    const int64_t missing_low = column(feature, false);
    const Reference root = search(members, 0, 2 * std::ssize(members), missing_low, outcomes);
    if (!missing_is_member && !members.empty()) return tests_[root];
    return {-kInfinity, true, missing_low, {outcomes[missing_is_member ? 1 : 0], root}};
  }

  /// Tells ranges `first` to `last` apart, where the odd ranges are the members and the even ones the gaps around them.
  Reference search(std::span<const double> members, int64_t first, int64_t last, int64_t column,
                   std::array<Reference, 2> outcomes) {
    if (first == last) return outcomes[first % 2];
    const int64_t middle = (first + last) / 2;
    const Reference low = search(members, first, middle, column, outcomes);
    const Reference high = search(members, middle + 1, last, column, outcomes);
    tests_.push_back({members[middle / 2], middle % 2 == 0, column, {low, high}});
    return std::ssize(tests_) - 1;
  }

  int64_t column(int64_t feature, bool missing_is_high) {
    const auto [entry, is_new] = columns_.try_emplace(missing_is_high ? ~feature : feature, layout_->column_count());
    if (is_new) {
      layout_->features.push_back(feature);
      layout_->missing_keys.push_back(missing_is_high ? -1 : 0);
      layout_->feature_count = std::max(layout_->feature_count, checked_add(feature, 1));
    }
    return entry->second;
  }

  const ForestDescription* forest_;
  ForestLayout* layout_;
  std::vector<Test> tests_;
  std::vector<int64_t> parents_;
  std::unordered_map<int64_t, int64_t> columns_;
};

/// Sorts the votes that count by leaf, with one more leaf that has none, and chooses how leaves will hold them.
void sort_votes(const ForestDescription& forest, ForestLayout& layout) {
  const auto counts = [&](const Vote& vote) { return vote.weight != 0 || !layout.adds_votes(); };
  std::vector<int64_t>& starts = layout.vote_starts;
  starts.assign(forest.leaf_count + 2, 0);
  for (const Vote& vote : forest.votes) starts[vote.leaf + 1] += counts(vote) ? 1 : 0;
  const int64_t most = *std::ranges::max_element(starts);
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  layout.weights.resize(starts.back());
  layout.vote_targets.resize(starts.back());
  std::vector<int64_t> next = starts;
  for (const Vote& vote : forest.votes) {
    if (!counts(vote)) continue;
    layout.weights[next[vote.leaf]] = vote.weight;
    layout.vote_targets[next[vote.leaf]++] = vote.target;
  }

  // A loop of fixed length over a few zeros beats one whose end is mispredicted.
  constexpr int64_t kMostWeightsPerVote = 6;
  const bool is_full = forest.target_count <= kMostWeightsPerVote * starts.back() / (forest.leaf_count + 1);
  layout.leaves = Leaves::Sparse;
  if (layout.adds_votes() && is_full) layout.leaves = Leaves::Dense;
  if (layout.adds_votes() && most <= 1) layout.leaves = Leaves::Inline;
  if (layout.leaves == Leaves::Inline) layout.leaf_columns = forest.target_count;
}

/// Leaves only what the evaluator reads of the sorted votes.
void settle_votes(ForestLayout& layout) {
  if (layout.leaves == Leaves::Sparse) return;
  const std::vector<int64_t> starts = std::exchange(layout.vote_starts, {});
  const std::vector<int64_t> targets = std::exchange(layout.vote_targets, {});
  const std::vector<double> weights = std::exchange(layout.weights, {});
  if (layout.leaves == Leaves::Inline) return;
  layout.weights.resize((starts.size() - 1) * layout.target_count);
  for (int64_t leaf = 0; leaf + 1 < std::ssize(starts); ++leaf) {
    for (int64_t i = starts[leaf]; i < starts[leaf + 1]; ++i) {
      layout.weights[leaf * layout.target_count + targets[i]] += weights[i];
    }
  }
}

/// Gives each root a position, and the children of each test two neighbouring ones, depth first.
class Placement {
 public:
  Placement(std::vector<Test> tests, int64_t tree_count) : tests_(std::move(tests)), visits_(tests_.size()) {
    occupants_.reserve(2 * tests_.size() + tree_count + ForestLayout::kLanes);
  }

  /// Returns the position of the root.
  int32_t add_tree(Reference root) {
    const auto position = static_cast<int32_t>(occupants_.size());
    occupants_.push_back(root);
    if (is_new(root)) enter(root);
    while (!path_.empty()) {
      const auto [low, high] = tests_[path_.back()].children;
      if (is_new(low) || is_new(high)) {
        enter(is_new(low) ? low : high);
      } else {
        visits_[path_.back()].depth = 1 + std::max(depth(low), depth(high));
        path_.pop_back();
      }
    }
    return position;
  }

  int32_t depth(Reference node) const { return node < 0 ? 0 : visits_[node].depth; }

  /// Nothing if the forest does not fit this type of node.
  template <class Node>
  std::vector<Node> nodes(const ForestLayout& layout) const {
    if (!std::in_range<decltype(Node::column)>(layout.column_count())) return {};
    std::vector<Node> nodes(occupants_.size());
    for (int64_t position = 0; position < std::ssize(nodes); ++position) {
      const Reference occupant = occupants_[position];
      const bool fits = occupant < 0 ? write_leaf(~occupant, layout, nodes[position])
                                     : write_test(occupant, position, nodes[position]);
      if (!fits) return {};
    }
    return nodes;
  }

 private:
  struct Visit {
    int32_t depth = 0;
    /// 0, which is a root's position, until the test is placed.
    int32_t children = 0;
  };

  bool is_new(Reference node) const { return node >= 0 && visits_[node].children == 0; }

  void enter(Reference test) {
    visits_[test].children = static_cast<int32_t>(occupants_.size());
    for (const Reference child : tests_[test].children) occupants_.push_back(child);
    path_.push_back(test);
  }

  template <class Node>
  bool write_test(Reference index, int64_t position, Node& node) const {
    const Test& test = tests_[index];
    const auto rounded = static_cast<typename Node::Real>(test.threshold);
    const bool is_too_high = test.strict ? rounded >= test.threshold : rounded > test.threshold;
    const int64_t jump = visits_[index].children - position;
    node.threshold = Node::key_of(rounded) - (is_too_high ? 1 : 0);
    node.column = static_cast<decltype(Node::column)>(test.column);
    node.jump = static_cast<decltype(Node::jump)>(jump);
    return node.jump == jump;
  }

  template <class Node>
  static bool write_leaf(int64_t leaf, const ForestLayout& layout, Node& node) {
    if (layout.leaves != Leaves::Inline) {
      node.threshold = static_cast<typename Node::Key>(leaf);
      return true;
    }
    const int64_t vote = layout.vote_starts[leaf];
    if (vote == layout.vote_starts[leaf + 1]) return true;
    const auto weight = static_cast<typename Node::Real>(layout.weights[vote]);
    node.threshold = std::bit_cast<typename Node::Key>(weight);
    node.column = static_cast<decltype(Node::column)>(layout.vote_targets[vote]);
    return weight == layout.weights[vote] || std::isnan(weight);
  }

  std::vector<Test> tests_;
  std::vector<Visit> visits_;
  std::vector<Reference> occupants_;
  std::vector<Reference> path_;
};

// Positions, columns and leaves are numbered in 32 bits.
constexpr int64_t kMostNodes = int64_t{1} << 29;
constexpr int64_t kMostTargets = int64_t{1} << 24;

void check_size(int64_t count, int64_t most, const char* what) {
  if (count <= most) return;
  fail(ErrorCode::NotImplemented, "the ensemble has {} {}, but at most {} are supported. Split it into several.", count,
       what, most);
}

}  // namespace

ForestLayout lay_out(const ForestDescription& description) {
  ForestLayout layout;
  layout.aggregate = description.aggregate;
  layout.tree_count = std::ssize(description.roots);
  layout.target_count = description.target_count;
  check_size(layout.target_count, kMostTargets, "targets");
  check_for_cycles(description.splits);
  sort_votes(description, layout);
  std::vector<Test> tests = Lowering(description, layout).run();
  check_size(std::ssize(tests) + description.leaf_count + layout.tree_count, kMostNodes, "nodes");

  constexpr int64_t kStepCost = 4;
  layout.row_cost = layout.column_count() + layout.target_count;
  Placement placement(std::move(tests), layout.tree_count);
  for (int64_t tree = 0; tree < layout.tree_count;) {
    ForestLayout::Group& group = layout.groups.emplace_back();
    for (int32_t& position : group.roots) {
      const Reference root = tree < layout.tree_count ? description.roots[tree] : ~description.leaf_count;
      position = placement.add_tree(root);
      ++tree;
      group.depth = std::max(group.depth, placement.depth(root));
    }
    layout.row_cost += kStepCost * ForestLayout::kLanes * (group.depth + 1);
  }
  layout.wide_nodes = placement.nodes<WideNode>(layout);
  layout.narrow_nodes = placement.nodes<NarrowNode>(layout);
  settle_votes(layout);
  return layout;
}

}  // namespace ortolan::impl::compute
