#include "compute/forest/forest.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <utility>

#include "compute/forest/layout.h"
#include "compute/tuning.h"
#include "memory/scratch.h"
#include "weights/digest.h"
#include "weights/intern.h"

namespace ortolan::impl::compute {
namespace {

using Aggregate = ForestDescription::Aggregate;
using Leaves = ForestLayout::Leaves;

constexpr int kLanes = ForestLayout::kLanes;
// Asking whether every lane has arrived costs a mispredicted branch, which these first steps are not worth.
constexpr int kBlindSteps = 8;
constexpr int64_t kLeastBlockRows = 32;

template <class Node>
using Lanes = std::array<const Node*, kLanes>;

template <class Node, class Input>
void make_keys(const ForestLayout& forest, const Input* row, typename Node::Key* keys) {
  using Key = typename Node::Key;
  using Real = typename Node::Real;
  keys = std::fill_n(keys, forest.leaf_columns, 0);
  const int64_t count = std::ssize(forest.features);
  const int64_t* features = forest.features.data();
  const int32_t* missing_keys = forest.missing_keys.data();
  // In two loops, so that the second runs on vectors.
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) keys[i] = std::bit_cast<Key>(static_cast<Real>(row[features[i]]));
  for (int64_t i = 0; i < count; ++i) {
    const auto value = std::bit_cast<Real>(keys[i]);
    const Key missing = std::isnan(value) ? ~Key{0} : 0;
    keys[i] = (Node::key_of(value) & ~missing) | (static_cast<Key>(missing_keys[i]) & missing);
  }
}

template <class Node>
[[gnu::always_inline]] inline void step(Lanes<Node>& lanes, const typename Node::Key* keys) {
#pragma GCC unroll 8
  for (const Node*& node : lanes) node += int64_t{node->jump} + (keys[node->column] > node->threshold ? 1 : 0);
}

template <class Node>
[[gnu::always_inline]] inline bool all_at_leaves(const Lanes<Node>& lanes) {
  decltype(Node::jump) jumps = 0;
#pragma GCC unroll 8
  for (const Node* node : lanes) jumps |= node->jump;
  return jumps == 0;
}

template <class Node>
[[gnu::always_inline]] inline Lanes<Node> walk(const Node* nodes, const ForestLayout::Group& group,
                                               const typename Node::Key* keys) {
  Lanes<Node> lanes;
#pragma GCC unroll 8
  for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = nodes + group.roots[lane];
  for (int steps = std::min(group.depth, kBlindSteps); steps > 0; --steps) step(lanes, keys);
  if (group.depth <= kBlindSteps) return lanes;
  while (!all_at_leaves(lanes)) {
    step(lanes, keys);
    step(lanes, keys);
  }
  return lanes;
}

template <class Node>
[[gnu::always_inline]] inline void add_inline_votes(const Lanes<Node>& leaves, int64_t target_count, double* scores) {
  const auto weight = [&](int lane) -> double { return std::bit_cast<typename Node::Real>(leaves[lane]->threshold); };
  if (target_count == 1) {
    *scores +=
        ((weight(0) + weight(1)) + (weight(2) + weight(3))) + ((weight(4) + weight(5)) + (weight(6) + weight(7)));
    return;
  }
#pragma GCC unroll 8
  for (int lane = 0; lane < kLanes; ++lane) scores[leaves[lane]->column] += weight(lane);
}

using LeafIndices = std::array<int64_t, kLanes>;

void add_dense_votes(const ForestLayout& forest, const LeafIndices& leaves, double* __restrict scores) {
  const int64_t count = forest.target_count;
  const double* weights = forest.weights.data();
  for (int64_t target = 0; target < count; ++target) {
    double sum = 0;
#pragma GCC unroll 8
    for (const int64_t leaf : leaves) sum += weights[leaf * count + target];
    scores[target] += sum;
  }
}

void cast_sparse_votes(const ForestLayout& forest, const LeafIndices& leaves, double* __restrict scores) {
  for (const int64_t leaf : leaves) {
    for (int64_t i = forest.vote_starts[leaf]; i < forest.vote_starts[leaf + 1]; ++i) {
      const double weight = forest.weights[i];
      const int64_t target = forest.vote_targets[i];
      if (forest.adds_votes()) {
        scores[target] += weight;
      } else if (!(forest.aggregate == Aggregate::Min ? scores[target] <= weight : scores[target] >= weight)) {
        scores[target] = weight;
      }
    }
  }
}

template <class Node>
[[gnu::noinline]] void score_block(const ForestLayout& forest, const Node* nodes, const typename Node::Key* keys,
                                   int64_t count, double* scores) {
  const int64_t columns = forest.column_count();
  const int64_t targets = forest.target_count;
  for (const ForestLayout::Group& group : forest.groups) {
    for (int64_t row = 0; row < count; ++row) {
      const Lanes<Node> leaves = walk(nodes, group, keys + row * columns);
      if (forest.leaves == Leaves::Inline) {
        add_inline_votes(leaves, targets, scores + row * targets);
        continue;
      }
      LeafIndices indices;
#pragma GCC unroll 8
      for (int lane = 0; lane < kLanes; ++lane) indices[lane] = static_cast<int64_t>(leaves[lane]->threshold);
      (forest.leaves == Leaves::Dense ? add_dense_votes : cast_sparse_votes)(forest, indices, scores + row * targets);
    }
  }
}

template <class Node, class Input>
void score_rows(const ForestLayout& forest, const std::vector<Node>& nodes, const Input* rows, int64_t count,
                int64_t width, double* scores) {
  using Key = typename Node::Key;
  const std::span<double> all_scores(scores, count * forest.target_count);
  std::ranges::fill(all_scores, forest.adds_votes() ? 0 : std::numeric_limits<double>::quiet_NaN());

  const int64_t columns = forest.column_count();
  // A block of rows passes through one group of trees after another, so its keys share the L1 cache with one group.
  const int64_t key_bytes = tuning().l1_bytes / 2;
  const int64_t block = std::min(count, std::max(kLeastBlockRows, key_bytes / (columns * int64_t{sizeof(Key)})));
  const Scratch<Key> keys(block * columns);
  for (int64_t first = 0; first < count; first += block) {
    const int64_t size = std::min(block, count - first);
    for (int64_t row = 0; row < size; ++row)
      make_keys<Node>(forest, rows + (first + row) * width, &keys[row * columns]);
    score_block(forest, nodes.data(), keys.data(), size, scores + first * forest.target_count);
  }

  if (!forest.adds_votes()) {
    for (double& score : all_scores) score = std::isnan(score) ? 0 : score;
  } else if (forest.aggregate == Aggregate::Average && forest.tree_count > 0) {
    for (double& score : all_scores) score /= static_cast<double>(forest.tree_count);
  }
}

std::shared_ptr<const ForestLayout> shared(ForestLayout layout) {
  // To `==`, the two zeros are one number.
  const auto is_twin = [&](const ForestLayout& other) {
    return other == layout && bytes_of<double>(other.weights) == bytes_of<double>(layout.weights);
  };
  return intern<ForestLayout>(sampled_hash(bytes_of<WideNode>(layout.wide_nodes)), is_twin,
                              [&] { return std::make_shared<const ForestLayout>(std::move(layout)); });
}

}  // namespace

Forest::Forest(const ForestDescription& description) : layout_(shared(lay_out(description))) {}

int64_t Forest::feature_count() const { return layout_->feature_count; }
int64_t Forest::target_count() const { return layout_->target_count; }
int64_t Forest::row_cost() const { return layout_->row_cost; }

void Forest::score(const float* rows, int64_t count, int64_t width, double* scores) const {
  if (layout_->narrow_nodes.empty()) return score_rows(*layout_, layout_->wide_nodes, rows, count, width, scores);
  score_rows(*layout_, layout_->narrow_nodes, rows, count, width, scores);
}

void Forest::score(const double* rows, int64_t count, int64_t width, double* scores) const {
  score_rows(*layout_, layout_->wide_nodes, rows, count, width, scores);
}

}  // namespace ortolan::impl::compute
