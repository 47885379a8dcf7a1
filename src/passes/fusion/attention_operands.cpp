// Rules that let a fused Attention node read its operands from further back, one small step each.

#include "passes/fusion/attention_node.h"
#include "passes/pattern.h"
#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

/// `value` without a constant factor, which may lie behind views and is multiplied into `scale`. Null if it has none.
ir::Value* without_factor(Patch& patch, ir::Value* value, float& scale, int views_left = 4) {
  static const Pattern x = any();
  static const Pattern number = any_scalar();
  static const Pattern scaled = either({x * number, x / number});
  ir::Node* node = value->producer();
  if (node == nullptr || sole_user(value) == nullptr) return nullptr;
  if (const auto found = match(scaled, value); found && (*found)[x]->fact.rank() == value->fact.rank()) {
    const float total = node->is("Mul") ? scale * found->number(number) : scale / found->number(number);
    if (!AttentionNode::takes_scale(total)) return nullptr;
    scale = total;
    return (*found)[x];
  }
  if (views_left == 0 || !(node->is("Transpose") || node->is("Reshape"))) return nullptr;
  ir::Value* source = without_factor(patch, node->input(0), scale, views_left - 1);
  return source != nullptr ? patch.add_like(*node, {source, node->input(1)}) : nullptr;
}

bool absorb_factors(Patch& patch, AttentionNode& attention) {
  for (ir::Value** operand : {&attention.query, &attention.key}) {
    ir::Value* plain = without_factor(patch, *operand, attention.scale);
    if (plain == nullptr) continue;
    *operand = plain;
    return true;
  }
  return false;
}

/// For [batch, heads, length, size] made by repeating each of fewer heads in place, those fewer heads.
ir::Value* before_repeating(Patch& patch, const ir::Value* value) {
  const ir::Node* reshape = made_by(value, "Reshape");
  const ir::Node* expand = reshape != nullptr ? made_by(reshape->input(0), "Expand") : nullptr;
  if (expand == nullptr || value->fact.rank() != 4) return nullptr;
  const Dims& dims = value->fact.dims;
  const Dims& few = expand->input(0)->fact.dims;
  const Dims& many = expand->output()->fact.dims;
  if (few.size() != 5 || many.size() != 5 || !few[1].is_constant() || !known_equal(few[1] * many[2], dims[1]) ||
      !known_equal(few, {dims[0], many[1], 1, dims[2], dims[3]})) {
    return nullptr;
  }
  const Dims grouped{dims[0], few[1], dims[2], dims[3]};
  return can_spell(grouped) ? patch.reshape(expand->input(0), grouped) : nullptr;
}

bool absorb_repeated_heads(Patch& patch, AttentionNode& attention) {
  ir::Value* key = before_repeating(patch, attention.key);
  ir::Value* value = before_repeating(patch, attention.value);
  if (key == nullptr || value == nullptr || !known_equal(key->fact.dim(1), value->fact.dim(1))) return false;
  attention.key = key;
  attention.value = value;
  attention.kv_heads = key->fact.dim(1).value();
  return true;
}

bool absorb_head_split(Patch& /*patch*/, AttentionNode& attention) {
  for (ir::Value** operand : {&attention.query, &attention.key, &attention.value}) {
    ir::Value* whole = before_head_split(*operand);
    if (whole == *operand) continue;
    *operand = whole;
    return true;
  }
  return false;
}

bool shrink_mask(Patch& /*patch*/, AttentionNode& attention) {
  for (ir::Value** mask : {&attention.mask, &attention.keep}) {
    const ir::Node* expand = made_by(*mask, "Expand");
    if (expand == nullptr) continue;
    *mask = expand->input(0);
    return true;
  }
  if (attention.mask == nullptr || attention.keep != nullptr) return false;
  if (!is_filled_with(attention.mask, attention.mask->fact.type == ElementType::Bool ? 1 : 0)) return false;
  attention.mask = nullptr;
  return true;
}

template <bool (*Improve)(Patch&, AttentionNode&)>
bool improve(Patch& patch, ir::Node& node) {
  if (node.op.domain != kFusedDomain || !node.output()->fact.is_tensor()) return false;
  AttentionNode attention(node);
  return Improve(patch, attention) && patch.replace(attention.add_to(patch, &node));
}

}  // namespace

void add_attention_operand_rules(Rules& rules) {
  rules.push_back({"Attention", improve<absorb_factors>});
  rules.push_back({"Attention", improve<absorb_repeated_heads>});
  rules.push_back({"Attention", improve<absorb_head_split>});
  rules.push_back({"Attention", improve<shrink_mask>});
}

}  // namespace ortolan::impl::passes
