#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

/// A filled tensor is a view of one element.
bool fill_to_expand(Patch& patch, ir::Node& node) {
  if (!node.output()->fact.is_tensor()) return false;
  const auto* value = node.attribute<ConstantPtr>("value");
  ir::Value* element = value != nullptr ? patch.constant((*value)->keep().reshaped({})) : patch.scalar(0);
  return patch.replace(patch.add({"Expand"}, {element, node.input(0)}));
}

/// A division of integers may fail on elements that an Expand leaves out.
bool commutes_with_expand(const ir::Node& node, Compilation& compilation) {
  const bool divides_integers = (node.is("Div") || node.is("Mod")) && kIntegers.contains(node.input(0)->fact.type);
  return node.is("Expand") || (is_elementwise(node, compilation) && !divides_integers);
}

/// Computes first and expands afterwards, if at all. A mask that an exporter expands to [batch, 1, seq, seq] before it
/// casts and scales it thus stays the size of [batch, seq].
bool expand_late(Patch& patch, ir::Node& node) {
  std::vector<ir::Value*> inputs = node.inputs();
  for (ir::Value*& input : inputs) {
    if (const ir::Node* expand = made_by(input, "Expand")) input = expand->input(0);
  }
  if (inputs == node.inputs() || !commutes_with_expand(node, patch.compilation())) return false;
  const Fact& result = node.output()->fact;
  if (!result.is_tensor() || !follow_from_inputs(result.dims)) return false;
  ir::Value* small = node.is("Expand") ? inputs[0] : patch.add_like(node, inputs);
  if (small->fact.is_tensor() && known_equal(small->fact.dims, result.dims)) return patch.replace(small);
  return patch.replace(patch.add({"Expand"}, {small, patch.integers(result.dims)}));
}

}  // namespace

void add_broadcast_rules(Rules& rules) {
  rules.push_back({"ConstantOfShape", fill_to_expand});
  rules.push_back({Everywhere(), expand_late});
}

}  // namespace ortolan::impl::passes
