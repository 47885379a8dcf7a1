// An exported decoder joins its past and its new keys with a Concat, and then attends to the result. If attention does
// the joining, the past comes from memory once.

#include <utility>

#include "passes/fusion/attention_node.h"
#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

/// The Concat of a past and some new rows, if the graph returns its result and only one node reads it.
const ir::Node* joining_of(const ir::Value* present) {
  const ir::Node* concat = made_by(present, "Concat");
  if (concat == nullptr || concat->inputs().size() != 2 || present->fact.rank() != 4) return nullptr;
  const bool joins_rows = normalize_axis(concat->attribute<int64_t>("axis", 0), 4) == 2;
  return joins_rows && present->is_graph_output() && present->users().size() == 1 ? concat : nullptr;
}

bool absorb_past(Patch& patch, ir::Node& node) {
  if (node.op.domain != kFusedDomain || node.outputs().size() > 1 || !node.output()->fact.is_tensor()) return false;
  AttentionNode attention(node);
  const ir::Node* keys = joining_of(attention.key);
  const ir::Node* values = joining_of(attention.value);
  if (keys == nullptr || values == nullptr || keys == values || attention.key_live != nullptr) return false;
  if (!assume_equal(keys->input(1)->fact.dim(2), values->input(1)->fact.dim(2))) return false;
  ir::Value* present_key = std::exchange(attention.key, before_head_split(keys->input(1)));
  ir::Value* present_value = std::exchange(attention.value, before_head_split(values->input(1)));
  std::vector<ir::Value*> inputs = attention.inputs();
  inputs.insert(inputs.end(), {keys->input(0), values->input(0)});
  const ir::Node& joining = patch.add_node(attention.op(), inputs, 3);
  return patch.replace(joining.output(0)) && patch.replace(present_key, joining.output(1)) &&
         patch.replace(present_value, joining.output(2));
}

}  // namespace

void add_attention_past_rules(Rules& rules) { rules.push_back({"Attention", absorb_past}); }

}  // namespace ortolan::impl::passes
