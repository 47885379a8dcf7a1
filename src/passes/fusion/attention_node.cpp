#include "passes/fusion/attention_node.h"

#include "passes/query.h"

namespace ortolan::impl::passes {

AttentionNode::AttentionNode(const ir::Node& node)
    : query(node.input(0)),
      key(node.input(1)),
      value(node.input(2)),
      mask(node.input(3)),
      keep(node.input(6)),
      query_live(node.input(4)),
      key_live(node.input(5)),
      heads(*node.attribute<int64_t>("heads")),
      kv_heads(*node.attribute<int64_t>("kv_heads")),
      scale(*node.attribute<float>("scale")),
      softcap(node.attribute("softcap", 0.0F)),
      causal(node.attribute<int64_t>("causal", 0) != 0),
      zero_masked_rows(node.attribute<int64_t>("zero_masked_rows", 0) != 0),
      zero_nan_weights(node.attribute<int64_t>("zero_nan_weights", 0) != 0) {}

ir::Operator AttentionNode::op() const {
  ir::Operator op = fused("Attention", {{"heads", heads}, {"kv_heads", kv_heads}, {"scale", scale}});
  if (softcap != 0) op.attributes.emplace_back("softcap", softcap);
  if (causal) op.attributes.emplace_back("causal", int64_t{1});
  if (zero_masked_rows) op.attributes.emplace_back("zero_masked_rows", int64_t{1});
  if (zero_nan_weights) op.attributes.emplace_back("zero_nan_weights", int64_t{1});
  return op;
}

ir::Value* AttentionNode::add_to(Patch& patch, ir::Node* original) const {
  std::vector<ir::Value*> given = inputs();
  while (given.back() == nullptr) given.pop_back();
  return original != nullptr ? patch.add_in_place_of(*original, op(), given).output() : patch.add(op(), given);
}

ir::Value* before_head_split(ir::Value* operand) {
  const ir::Node* transpose = made_by(operand, "Transpose");
  const ir::Node* reshape = transpose != nullptr ? made_by(transpose->input(0), "Reshape") : nullptr;
  if (reshape == nullptr || permutation_of(*transpose) != Axes{0, 2, 1, 3}) return operand;
  const Dims& split = reshape->output()->fact.dims;
  const bool splits_heads = known_equal(reshape->input(0)->fact.dims, {split[0], split[1], split[2] * split[3]});
  return splits_heads ? reshape->input(0) : operand;
}

}  // namespace ortolan::impl::passes
