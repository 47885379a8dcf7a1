#include "passes/compilation.h"

namespace ortolan::impl::passes {

std::unique_ptr<Operation>& Compilation::entry_of(const ir::Node& node) {
  std::vector<std::unique_ptr<Operation>>& table = operations_[&node.graph()];
  if (node.index() >= table.size()) table.resize(node.graph().node_count());
  return table[node.index()];
}

Operation& Compilation::operation(const ir::Node& node) {
  std::unique_ptr<Operation>& operation = entry_of(node);
  if (!operation) operation = providers_.of(node).create(node, options_);
  return *operation;
}

std::unique_ptr<Operation> Compilation::take_operation(const ir::Node& node) {
  operation(node).set_label(node.label());  // A patch names its outputs after it has made their kernels.
  return std::move(entry_of(node));
}

}  // namespace ortolan::impl::passes
