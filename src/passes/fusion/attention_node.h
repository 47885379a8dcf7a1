#pragma once

#include <algorithm>
#include <vector>

#include "ops/operators.h"
#include "passes/patch.h"

namespace ortolan::impl::passes {

/// The attributes and inputs of an `ops::Attention` node, to read and to change.
struct AttentionNode : ops::Attention {
  AttentionNode() = default;
  explicit AttentionNode(const ir::Node& node) : Attention(ops::read<Attention>(node)) {
    std::ranges::copy(node.inputs(), inputs.begin());
  }

  ir::Value*& operator[](Input input) { return inputs[input]; }
  ir::Value* operator[](Input input) const { return inputs[input]; }

  /// Adds the node, perhaps as the successor of `original`, and gives its first output.
  ir::Value* add_to(Patch& patch, ir::Node* original = nullptr) const {
    const ir::Operator op = ops::write(*this);
    return original != nullptr ? patch.add_in_place_of(*original, op, inputs).output() : patch.add(op, inputs);
  }

  std::vector<ir::Value*> inputs = std::vector<ir::Value*>(InputCount);
};

}  // namespace ortolan::impl::passes
