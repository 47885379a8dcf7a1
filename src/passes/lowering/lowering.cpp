#include "passes/lowering/lowering.h"

#include <algorithm>

#include "passes/lowering/retired.h"

namespace ortolan::impl::passes {

bool Lowering::knows_ranks() const {
  return std::ranges::all_of(node_->inputs(),
                             [](const ir::Value* each) { return each == nullptr || each->fact.known; });
}

void Lowering::expect_rank(size_t index, int rank, const char* layout) const {
  const ir::Value& value = *input(index);
  if (!value.fact.is_tensor() || value.fact.rank() == rank) return;
  invalid_graph("input '{}' has shape {}, but must have {} axes. Give it as {}.", value.name, value.fact.dims, rank,
                layout);
}

void Lowering::set_output(size_t index, ir::Value* value) const {
  if (wants(index)) patch_->replace(node_->output(index), value);
}

ir::Attributes Lowering::passed_on(std::initializer_list<std::string_view> names, std::string_view prefix) const {
  ir::Attributes found;
  for (const std::string_view name : names) {
    const ir::AttributeValue* value = ir::find_attribute(node_->op.attributes, std::string(prefix).append(name));
    if (value != nullptr) found.emplace_back(std::string(name), *value);
  }
  return found;
}

ir::Node& Lowering::add_node(std::string type, std::vector<ir::Value*> inputs, ir::Attributes settings, size_t outputs,
                             int opset) const {
  return patch_->add_node({std::move(type), std::move(settings), {}, opset}, std::move(inputs), outputs);
}

ir::Value* Lowering::add(std::string type, std::vector<ir::Value*> inputs, ir::Attributes settings) const {
  return add_node(std::move(type), std::move(inputs), std::move(settings), 1).output();
}

ir::Value* Lowering::number(float value, ir::Value* like) const {
  return add("CastLike", {patch_->scalar(value), like});
}

ir::Value* Lowering::sum(ir::Value* a, ir::Value* b) const {
  if (a == nullptr || b == nullptr) return a != nullptr ? a : b;
  return add("Add", {a, b});
}

ir::Value* Lowering::size(ir::Value* value, int64_t axis) const {
  return add("Gather", {add("Shape", {value}), list({axis})});
}

ir::Value* Lowering::positions(ir::Value* count) const {
  return add("Range", {integer(0), add("Squeeze", {count, list({0})}), integer(1)});
}

ir::Value* Lowering::reshape(ir::Value* value, std::vector<ir::Value*> sizes) const {
  ir::Value* shape = add("Concat", std::move(sizes), {{"axis", int64_t{0}}});
  return add("Reshape", {value, shape}, {{"allowzero", int64_t{1}}});
}

bool may_need_lowering(const ir::Graph& graph) {
  const auto in_body = [](const ir::Body& body) { return may_need_lowering(*body.graph); };
  return std::ranges::any_of(graph.nodes(), [&](const ir::Node* node) {
    return node->op.domain == kMicrosoftDomain || node->is("SimplifiedLayerNormalization") || is_retired(*node) ||
           (node->op.domain == kMlDomain && node->op.type.starts_with("Linear")) ||
           std::ranges::any_of(node->bodies, in_body);
  });
}

bool lower(Patch& patch, ir::Node& node, bool (*spell)(Lowering&)) {
  try {
    Lowering lowering(patch, node);
    return spell(lowering);
  } catch (const Error& error) {
    throw_with_context(error, node.label());
  }
}

}  // namespace ortolan::impl::passes
