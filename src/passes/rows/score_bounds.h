#pragma once

#include <unordered_set>
#include <vector>

#include "passes/fusion/attention_node.h"

namespace ortolan::impl::passes {

using NodeSet = std::unordered_set<const ir::Node*>;

/// A padded row may be left out only if it would have had weight zero as a key, and would not have been NaN. Since it
/// is never computed, the proof has to come from the weights, and from the values that exist before any row is left
/// out. This is the part that is known at load. `VisibleKeys` measures those values in each call, and completes it.
class ScoreBounds {
 public:
  /// `affected` has the nodes that depend on which rows are live, and `attentions` those whose masks decide that.
  ScoreBounds(const NodeSet& affected, const NodeSet& attentions, const Compilation& compilation)
      : affected_(&affected), attentions_(&attentions), compilation_(&compilation) {}

  /// Whether the value is finite if the measured ones are.
  bool prove_finite(ir::Value* value);
  /// Whether the node's scores have a bound, which `coefficients` then covers.
  bool bound_scores(const AttentionNode& attention);

  const std::vector<ir::Value*>& measured() const { return measured_; }
  /// With r the largest norm of a row of a measured value, or 1 if that is more, no score exceeds all of
  /// `coefficients[d] * pow(r, d)`.
  const std::vector<float>& coefficients() const { return coefficients_; }

 private:
  struct Bound;

  Bound measure(ir::Value* value);
  /// Of the L2 norm of any of the runs of `size` elements into which the last axis divides.
  Bound norm(ir::Value* value, int64_t size, int steps_left);
  Bound row_norm(ir::Value* value, int steps_left);
  Bound norm_of_linear(const ir::Node& linear, int64_t size, int steps_left);
  Bound norm_of_quantized_linear(const ir::Node& linear, int64_t size, int steps_left);
  /// Of `size` dequantized bytes.
  Bound norm_of_bytes(ir::Value* scale, int64_t size);

  const NodeSet* affected_;
  const NodeSet* attentions_;
  const Compilation* compilation_;
  NodeSet finite_;
  std::vector<ir::Value*> measured_;
  std::vector<float> coefficients_;
};

}  // namespace ortolan::impl::passes
