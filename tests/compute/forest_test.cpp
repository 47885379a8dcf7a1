#include "compute/forest/forest.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>

#include "support/guarded.h"

namespace ortolan::impl::compute {
namespace {

using testing::Guarded;

/// A tree over whole numbers `first` to `last` of feature 2, each of which reaches a leaf that votes for it.
ForestDescription::Reference add_search(int64_t first, int64_t last, ForestDescription& forest) {
  if (first == last) {
    forest.votes.push_back({forest.leaf_count, 0, static_cast<double>(first)});
    return ~forest.leaf_count++;
  }
  const int64_t middle = first + (last - first) / 4;
  const auto low = add_search(first, middle, forest);
  const auto high = add_search(middle + 1, last, forest);
  forest.splits.push_back({.feature = 2, .threshold = static_cast<double>(middle), .if_true = low, .if_false = high});
  return std::ssize(forest.splits) - 1;
}

TEST(Forest, WalksTreesOfEverySize) {
  // The largest has jumps that no narrow node can hold.
  for (const int64_t leaves : {1, 2, 40, 80000}) {
    ForestDescription description;
    description.roots.assign(9, add_search(0, leaves - 1, description));
    const Forest forest(description);
    constexpr int64_t kRows = 2049;
    const Guarded<float> rows(3 * kRows, 1, 0, static_cast<double>(leaves - 1));
    const Guarded<double> scores(kRows);
    forest.score(rows.data(), kRows, 3, scores.data());
    for (int64_t row = 0; row < kRows; ++row) ASSERT_EQ(scores[row], 9.0 * std::ceil(rows[3 * row + 2])) << leaves;
  }
}

TEST(Forest, IsNotSharedWithOneWhoseZeroHasAnotherSign) {
  const auto voting = [](double zero) {
    return Forest({.roots = {~int64_t{0}},
                   .leaf_count = 1,
                   .votes = {{0, 0, zero}, {0, 1, 1}},
                   .target_count = 2,
                   .aggregate = ForestDescription::Aggregate::Max});
  };
  const Forest positive = voting(0.0);
  const double row = 1;
  std::array<double, 2> scores{};
  voting(-0.0).score(&row, 1, 1, scores.data());
  EXPECT_TRUE(std::signbit(scores[0]));
}

TEST(Forest, TakesSharedNodesOnce) {
  // Spelled out as a tree, this would have 2^100000 leaves.
  constexpr int64_t kDepth = 100000;
  ForestDescription description{.roots = {0}, .leaf_count = 1, .votes = {{0, 0, 7}}};
  for (int64_t i = 1; i <= kDepth; ++i) {
    const int64_t next = i < kDepth ? i : ~int64_t{0};
    description.splits.push_back({.if_true = next, .if_false = next});
  }
  const double row = 1;
  double score = 0;
  Forest(description).score(&row, 1, 1, &score);
  EXPECT_EQ(score, 7);
}

}  // namespace
}  // namespace ortolan::impl::compute
