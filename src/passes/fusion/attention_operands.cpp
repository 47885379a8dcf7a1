// Rules that let a fused Attention node read its operands from further back, one small step each.

#include "passes/fusion/attention_node.h"
#include "passes/pattern.h"
#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

using enum ops::Attention::Input;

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
  if (views_left == 0 || !patch.compilation().has(*node, Permutes)) return nullptr;
  ir::Value* source = without_factor(patch, node->input(0), scale, views_left - 1);
  return source != nullptr ? patch.add_like(*node, {source, node->input(1)}) : nullptr;
}

bool absorb_factors(Patch& patch, AttentionNode& attention) {
  for (ir::Value** operand : {&attention[Q], &attention[K]}) {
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
  ir::Value* key = before_repeating(patch, attention[K]);
  ir::Value* value = before_repeating(patch, attention[V]);
  if (key == nullptr || value == nullptr || !known_equal(key->fact.dim(1), value->fact.dim(1))) return false;
  attention[K] = key;
  attention[V] = value;
  attention.kv_heads = key->fact.dim(1).value();
  return true;
}

bool absorb_head_split(Patch& /*patch*/, AttentionNode& attention) {
  for (ir::Value** operand : {&attention[Q], &attention[K], &attention[V]}) {
    ir::Value* whole = before_head_split(*operand);
    if (whole == *operand) continue;
    *operand = whole;
    return true;
  }
  return false;
}

bool shrink_mask(Patch& /*patch*/, AttentionNode& attention) {
  for (ir::Value** mask : {&attention[Mask], &attention[Keep]}) {
    const ir::Node* expand = made_by(*mask, "Expand");
    if (expand == nullptr) continue;
    *mask = expand->input(0);
    return true;
  }
  if (attention[Mask] == nullptr || attention[Keep] != nullptr) return false;
  if (!is_filled_with(attention[Mask], attention[Mask]->fact.type == ElementType::Bool ? 1 : 0)) return false;
  attention[Mask] = nullptr;
  return true;
}

template <bool (*Improve)(Patch&, AttentionNode&)>
bool improve(Patch& patch, ir::Node& node) {
  if (!node.output()->fact.is_tensor()) return false;
  AttentionNode attention(node);
  return Improve(patch, attention) && patch.replace(attention.add_to(patch, &node));
}

/// The Concat of a past and some new rows, if the graph returns its result and only one node reads it.
const ir::Node* joining_of(const ir::Value* present) {
  const ir::Node* concat = made_by(present, "Concat");
  if (concat == nullptr || concat->inputs().size() != 2 || present->fact.rank() != 4) return nullptr;
  const bool joins_rows = normalize_axis(concat->attribute<int64_t>("axis", 0), 4) == 2;
  if (!joins_rows || !present->is_graph_output() || present->users().size() != 1) return nullptr;
  // Concat lets an empty past have other sizes than the new rows, which attention does not.
  const auto agree = [&](int axis) {
    return assume_equal(concat->input(0)->fact.dim(axis), concat->input(1)->fact.dim(axis));
  };
  return agree(0) && agree(1) && agree(3) ? concat : nullptr;
}

/// An exported decoder joins its past and its new keys with a Concat, and then attends to the result. If attention does
/// the joining, the past comes from memory once.
bool absorb_past(Patch& patch, ir::Node& node) {
  using enum ops::Attention::Output;
  if (node.outputs().size() > 1 || !node.output()->fact.is_tensor()) return false;
  AttentionNode attention(node);
  const ir::Node* keys = joining_of(attention[K]);
  const ir::Node* values = joining_of(attention[V]);
  if (keys == nullptr || values == nullptr || keys == values || attention[KeyLive] != nullptr) return false;
  if (!assume_equal(keys->input(1)->fact.dim(2), values->input(1)->fact.dim(2))) return false;
  attention[PastKey] = keys->input(0);
  attention[PastValue] = values->input(0);
  attention[K] = before_head_split(keys->input(1));
  attention[V] = before_head_split(values->input(1));
  const ir::Node& joining = patch.add_node(node.op, attention.inputs, OutputCount);
  return patch.replace(joining.output(Y)) && patch.replace(keys->output(), joining.output(PresentKey)) &&
         patch.replace(values->output(), joining.output(PresentValue));
}

}  // namespace

void add_attention_past_rules(Rules& rules) { rules.push_back({ops::Attention::kName, absorb_past}); }

void add_attention_operand_rules(Rules& rules) {
  rules.push_back({ops::Attention::kName, improve<absorb_factors>});
  rules.push_back({ops::Attention::kName, improve<absorb_repeated_heads>});
  rules.push_back({ops::Attention::kName, improve<absorb_head_split>});
  rules.push_back({ops::Attention::kName, improve<shrink_mask>});
}

}  // namespace ortolan::impl::passes
