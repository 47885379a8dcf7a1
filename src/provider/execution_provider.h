#pragma once

#include <memory>
#include <string_view>

#include "provider/operation.h"

namespace ortolan::impl {

/// A source of kernels.
class ExecutionProvider {
 public:
  virtual ~ExecutionProvider() = default;

  virtual std::string_view name() const = 0;
  virtual const Registry& registry() const = 0;
  /// Whether its kernels may run while a model loads, to fold constants.
  virtual bool runs_at_load() const { return false; }

  /// The row for a node's operator and opset; null if there is none.
  const OperatorSpec* find(const ir::Node& node) const;
  /// Throws if there is no row for the node, or if its arity or attributes are wrong.
  std::unique_ptr<Operation> create(const ir::Node& node, const CompileOptions& options) const;

 private:
  /// For a provider whose kernels need more than a row's factory can know.
  virtual std::unique_ptr<Kernel> make_kernel(const OperatorSpec& row, NodeInfo& node) const {
    return row.create(node);
  }
};

}  // namespace ortolan::impl
