#include "runtime/constants.h"

namespace ortolan::impl::runtime {

void for_each_constant(const ir::Graph& graph, FunctionRef<void(const ir::Constant&)> visit) {
  const auto visit_values = [&](const auto& values) {
    for (const ir::Value* value : values) {
      if (value != nullptr && value->constant()) visit(*value->constant());
    }
  };
  visit_values(graph.outputs());
  for (const ir::Node* node = graph.first_node(); node != nullptr; node = node->next()) {
    visit_values(node->inputs());
    visit_values(node->captures());
    for (const ir::Attribute& attribute : node->op.attributes) {
      if (const auto* tensor = std::get_if<ir::ConstantPtr>(&attribute.value())) visit(**tensor);
    }
    for (const ir::Body& body : node->bodies) for_each_constant(*body.graph, visit);
  }
}

void for_each_constant(const ir::Model& model, FunctionRef<void(const ir::Constant&)> visit) {
  for (const ir::Port& input : model.inputs) {
    if (input.default_value) visit(*input.default_value);
  }
  for_each_constant(*model.graph, visit);
}

}  // namespace ortolan::impl::runtime
