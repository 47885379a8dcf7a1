#pragma once

#include <memory>
#include <vector>

#include "provider/execution_provider.h"

namespace ortolan::impl {

/// A session's providers, in order of preference. The last is the one whose operators the passes know and write.
/// A node that an earlier one takes is *delegated*: it moves to a domain that no rule knows, and so stays as it is.
class Providers {
 public:
  /// The providers outlive the list.
  explicit Providers(std::vector<const ExecutionProvider*> ordered) : ordered_(std::move(ordered)) {}
  Providers(const ExecutionProvider& only) : ordered_{&only} {}

  /// Gives a node of the model to the first provider that has a row for it. False if none has.
  bool assign(ir::Node& node) const;

  /// The provider of a node that has been assigned, or that a pass has written.
  const ExecutionProvider& of(const ir::Node& node) const;
  /// False for a delegated node.
  bool has(const ir::Node& node, Property property) const;

 private:
  const ExecutionProvider* first_with_row(const ir::Node& node) const;

  std::vector<const ExecutionProvider*> ordered_;
};

}  // namespace ortolan::impl
