#include "provider/providers.h"

#include "ir/graph.h"

namespace ortolan::impl {

const ExecutionProvider* Providers::first_with_row(const ir::Node& node) const {
  for (const ExecutionProvider* provider : ordered_) {
    if (provider->find(node) != nullptr) return provider;
  }
  return nullptr;
}

bool Providers::assign(ir::Node& node) const {
  const ExecutionProvider* provider = first_with_row(node);
  if (provider != nullptr && provider != ordered_.back()) node.op.delegate();
  return provider != nullptr;
}

const ExecutionProvider& Providers::of(const ir::Node& node) const {
  return node.op.is_delegated ? *first_with_row(node) : *ordered_.back();
}

bool Providers::has(const ir::Node& node, Property property) const {
  const OperatorSpec* row = node.op.is_delegated ? nullptr : ordered_.back()->find(node);
  return row != nullptr && (row->properties & property) == property;
}

}  // namespace ortolan::impl
