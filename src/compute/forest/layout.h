#pragma once

#include <array>
#include <bit>
#include <type_traits>
#include <vector>

#include "compute/forest/forest.h"

namespace ortolan::impl::compute {

/// The one kind of node that every split becomes. A row is first turned into unsigned keys, and then a step is
///
///     node += node->jump + (keys[node->column] > node->threshold)
///
/// A leaf has no jump and reads a key that is always 0, so it steps to itself, and its threshold is free to hold its
/// vote.
template <class RealType, class KeyType, class Column, class Jump>
struct ForestNode {
  using Real = RealType;
  using Key = KeyType;

  /// An unsigned integer that sorts as `value`, which is not NaN, does. It is neither 0 nor the largest.
  static Key key_of(Real value) {
    constexpr int kSignBit = sizeof(Key) * 8 - 1;
    const auto bits = std::bit_cast<std::make_signed_t<Key>>(value + Real{0});  // The sum turns -0 into 0.
    return static_cast<Key>(bits) ^ (static_cast<Key>(bits >> kSignBit) | Key{1} << kSignBit);
  }

  Key threshold;
  Column column;
  Jump jump;

  bool operator==(const ForestNode&) const = default;
};

/// For float32 rows, where the forest fits it.
using NarrowNode = ForestNode<float, uint32_t, uint16_t, int16_t>;
using WideNode = ForestNode<double, uint64_t, uint32_t, int32_t>;

struct ForestLayout {
  /// Enough trees in flight to hide the latency of a step, and few enough for x86's registers.
  static constexpr int kLanes = 8;

  /// Trees that are walked together. The last group is filled up with leaves that have no vote.
  struct Group {
    std::array<int32_t, kLanes> roots;
    int32_t depth;

    bool operator==(const Group&) const = default;
  };

  /// What the threshold of a leaf holds.
  enum class Leaves : uint8_t {
    Inline,  ///< The bits of its one weight. Its column is the target.
    Dense,   ///< Its row in `weights`, which has a column for each target.
    Sparse,  ///< Its place in `vote_starts`, which gives a range of `weights` and `vote_targets`.
  };

  std::vector<Group> groups;
  std::vector<WideNode> wide_nodes;
  /// The same nodes, or none.
  std::vector<NarrowNode> narrow_nodes;

  /// A row's keys are this many zeros for the leaves, and then one for each of `features`.
  int64_t leaf_columns = 1;
  /// A feature is here twice if some splits send NaN one way and some the other.
  std::vector<int64_t> features;
  /// For each of `features`, the key of NaN, sign-extended: 0 or -1.
  std::vector<int32_t> missing_keys;

  Leaves leaves = Leaves::Inline;
  std::vector<double> weights;
  std::vector<int64_t> vote_starts;
  std::vector<int64_t> vote_targets;

  ForestDescription::Aggregate aggregate = ForestDescription::Aggregate::Sum;
  int64_t tree_count = 0;
  int64_t target_count = 0;
  int64_t feature_count = 0;
  int64_t row_cost = 0;

  bool operator==(const ForestLayout&) const = default;

  int64_t column_count() const { return leaf_columns + std::ssize(features); }
  bool adds_votes() const {
    return aggregate == ForestDescription::Aggregate::Sum || aggregate == ForestDescription::Aggregate::Average;
  }
};

ForestLayout lay_out(const ForestDescription& description);

}  // namespace ortolan::impl::compute
