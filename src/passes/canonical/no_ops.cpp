#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

bool keeps_type_and_shape(const ir::Node& node, const ir::Value* input) {
  const Fact& result = node.output()->fact;
  return result.is_tensor() && input->fact.type == result.type && known_equal(input->fact.dims, result.dims);
}

/// For operators that change nothing when they change neither type nor shape.
bool remove_if_unchanged(Patch& patch, ir::Node& node) {
  return keeps_type_and_shape(node, node.input(0)) && patch.replace(node.input(0));
}

bool remove_whole_slice(Patch& patch, ir::Node& node) {
  return (node.input(4) == nullptr || is_filled_with(node.input(4), 1)) && remove_if_unchanged(patch, node);
}

bool remove_lone_concat(Patch& patch, ir::Node& node) {
  return node.inputs().size() == 1 && remove_if_unchanged(patch, node);
}

bool remove_inference_dropout(Patch& patch, ir::Node& node) {
  const bool trains = node.input(2) != nullptr && scalar_of(node.input(2)) != 0;
  return !trains && only_first_output_is_used(node) && patch.replace(node.input(0));
}

/// x * 1 and x / 1 are exactly x. Not so x + 0, which loses the sign of -0.
bool remove_factor_one(Patch& patch, ir::Node& node) {
  for (const size_t one : {1, 0}) {
    ir::Value* other = node.input(1 - one);
    const bool may_go = one == 1 || node.is("Mul");
    if (may_go && scalar_of(node.input(one)) == 1 && keeps_type_and_shape(node, other)) return patch.replace(other);
  }
  return false;
}

bool cast_like_to_cast(Patch& patch, ir::Node& node) {
  if (!node.input(1)->fact.is_tensor()) return false;
  ir::Operator cast = node.op;
  cast.type = "Cast";
  cast.attributes.emplace_back("to", static_cast<int64_t>(node.input(1)->fact.type));
  return patch.replace(patch.add(std::move(cast), {node.input(0)}));
}

}  // namespace

void add_no_op_rules(Rules& rules) {
  for (const char* type : {"Cast", "Expand", "Tile"}) rules.push_back({type, remove_if_unchanged});
  rules.push_back({"Slice", remove_whole_slice});
  rules.push_back({"Concat", remove_lone_concat});
  rules.push_back({"Dropout", remove_inference_dropout});
  rules.push_back({"Mul", remove_factor_one});
  rules.push_back({"Div", remove_factor_one});
  rules.push_back({"CastLike", cast_like_to_cast});
}

}  // namespace ortolan::impl::passes
