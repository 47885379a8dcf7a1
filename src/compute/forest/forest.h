#pragma once

#include <memory>
#include <vector>

#include "base/checked.h"

namespace ortolan::impl::compute {

/// Decision trees as a model states them. Every index is in range. Trees may share nodes.
struct ForestDescription {
  /// The index of a split, or the complement (`~`) of the index of a leaf.
  using Reference = int64_t;

  // Both are in the order of ONNX's TreeEnsemble.
  enum class Comparison : uint8_t { AtMost, Less, AtLeast, Greater, Equal, NotEqual, Member };
  enum class Aggregate : uint8_t { Average, Sum, Min, Max };

  struct Split {
    int64_t feature = 0;
    Comparison comparison = Comparison::AtMost;
    /// What NaN gives, whatever the comparison.
    bool missing_is_true = false;
    /// For `Member`, the index of its set.
    int32_t set = 0;
    double threshold = 0;
    Reference if_true = 0;
    Reference if_false = 0;
  };
  struct Vote {
    int64_t leaf;
    int64_t target;
    double weight;
  };

  std::vector<Reference> roots;
  std::vector<Split> splits;
  std::vector<std::vector<double>> sets;
  int64_t leaf_count = 0;
  /// In any order, and any number for a leaf.
  std::vector<Vote> votes;
  int64_t target_count = 1;
  Aggregate aggregate = Aggregate::Sum;
};

struct ForestLayout;

/// A tree ensemble, laid out to be walked without branches. Comparisons are exact for either type of input, and votes
/// are added in double precision, in an order that the forest alone decides.
class Forest {
 public:
  /// Takes linear time. Throws if a tree has a cycle.
  explicit Forest(const ForestDescription& description);

  /// The least width of a row.
  int64_t feature_count() const;
  int64_t target_count() const;
  /// The work in one row, for `parallel_for`.
  int64_t row_cost() const;

  /// Writes `target_count` scores for each of `count` rows, on the calling thread. A target without a vote scores 0.
  void score(const float* rows, int64_t count, int64_t width, double* scores) const;
  void score(const double* rows, int64_t count, int64_t width, double* scores) const;

 private:
  std::shared_ptr<const ForestLayout> layout_;
};

}  // namespace ortolan::impl::compute
