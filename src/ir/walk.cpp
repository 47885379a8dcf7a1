#include "ir/walk.h"

namespace ortolan::impl::ir {

void for_each_node(const Graph& graph, FunctionRef<void(Node&)> visit) {
  for (Node* node = graph.first_node(); node != nullptr; node = node->next()) {
    visit(*node);
    for (const Body& body : node->bodies) for_each_node(*body.graph, visit);
  }
}

void for_each_constant(const Graph& graph, FunctionRef<void(const Constant&)> visit) {
  const auto visit_values = [&](const auto& values) {
    for (const Value* value : values) {
      if (value != nullptr && value->constant()) visit(*value->constant());
    }
  };
  visit_values(graph.outputs());
  for (const Node* node = graph.first_node(); node != nullptr; node = node->next()) {
    visit_values(node->inputs());
    visit_values(node->captures());
    for (const Attribute& attribute : node->op.attributes) {
      if (const auto* tensor = std::get_if<ConstantPtr>(&attribute.value())) visit(**tensor);
    }
    for (const Body& body : node->bodies) for_each_constant(*body.graph, visit);
  }
}

void for_each_constant(const Model& model, FunctionRef<void(const Constant&)> visit) {
  for (const Port& input : model.inputs) {
    if (input.default_value) visit(*input.default_value);
  }
  for_each_constant(*model.graph, visit);
}

}  // namespace ortolan::impl::ir
