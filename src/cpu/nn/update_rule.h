#pragma once

#include "base/error.h"
#include "provider/node_info.h"

namespace ortolan::impl::cpu {

/// The terms of a linear attention's recurrence, as its attribute `update_rule` chooses them.
struct UpdateRule {
  /// The node's input `decay` is followed by the rate, which ONNX calls beta. Throws if the rule needs one that is
  /// missing, or has no use for one that is given, unless `allows_spare_inputs`.
  UpdateRule(NodeInfo& node, size_t decay, bool allows_spare_inputs) {
    enum class Rule : uint8_t { Linear, Gated, Delta, GatedDelta };
    const Rule rule = node.choice("update_rule", {"linear", "gated", "delta", "gated_delta"}, Rule::GatedDelta);
    decays = rule == Rule::Gated || rule == Rule::GatedDelta;
    has_rate = rule == Rule::Delta || rule == Rule::GatedDelta;
    for (const size_t input : {decay, decay + 1}) {
      const bool is_needed = input == decay ? decays : has_rate;
      if (node.has_input(input) == is_needed || (!is_needed && allows_spare_inputs)) continue;
      invalid_graph("its update_rule '{}' {} the input '{}'. {} it, or change the rule.",
                    node.text("update_rule", "gated_delta"), is_needed ? "needs" : "has no use for",
                    input == decay ? "decay" : "beta", is_needed ? "Give" : "Remove");
    }
  }

  bool decays;
  bool has_rate;
};

}  // namespace ortolan::impl::cpu
