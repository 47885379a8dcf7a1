#pragma once

#include <string>
#include <unordered_map>

#include "passes/compilation.h"

namespace ortolan::impl::passes {

/// Merges equal small constants, and nodes that compute the same from the same, as a sweep meets them.
class Twins {
 public:
  Twins(ir::Graph& graph, Compilation& compilation) : graph_(&graph), compilation_(&compilation) {}

  /// Replaces `node` if an earlier one is its twin, and otherwise remembers it.
  bool merge(ir::Node& node);

 private:
  ir::Value* first_equal(ir::Value* constant);

  ir::Graph* graph_;
  Compilation* compilation_;
  std::unordered_map<std::string, ir::Value*> constants_;
  std::unordered_map<std::string, ir::Node*> nodes_;
};

}  // namespace ortolan::impl::passes
