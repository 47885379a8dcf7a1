#include "provider/execution_provider.h"

#include "ir/graph.h"

namespace ortolan::impl {

const OperatorSpec* ExecutionProvider::find(const ir::Node& node) const {
  return registry().find(node.op.original_domain(), node.op.type, node.op.opset);
}

std::unique_ptr<Operation> ExecutionProvider::create(const ir::Node& node, const CompileOptions& options) const {
  const OperatorSpec* spec = find(node);
  if (spec == nullptr) {
    invalid_graph("Ortolan has no operator {} in opset {} of domain '{}'. Check its name, its domain and the opset.",
                  node.op.type, node.op.opset, readable_domain(node.op.domain));
  }
  return std::make_unique<Operation>(*spec, node, options, [&](NodeInfo& info) { return make_kernel(*spec, info); });
}

}  // namespace ortolan::impl
