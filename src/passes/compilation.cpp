#include "passes/compilation.h"

namespace ortolan::impl::passes {

Operation& Compilation::operation(const ir::Node& node) {
  std::unique_ptr<Operation>& operation = operations_[&node];
  if (!operation) operation = provider_->create(node);
  return *operation;
}

std::unique_ptr<Operation> Compilation::take_operation(const ir::Node& node) {
  operation(node);
  return std::move(operations_[&node]);
}

}  // namespace ortolan::impl::passes
