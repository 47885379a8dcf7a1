#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "ir/graph.h"

namespace ortolan::impl::ir {

/// An input or output of a model.
struct Port {
  std::string name;
  DeclaredType type;
  /// For an input that is also an initializer: its value when the caller gives none.
  ConstantPtr default_value;
};

struct Metadata {
  std::string producer_name;
  std::string graph_name;
  std::string domain;
  std::string description;
  std::string graph_description;
  int64_t version = 0;
  std::vector<std::pair<std::string, std::string>> properties;
  std::map<std::string, int> opsets;
};

/// The graph is sorted, has its local functions inlined, and has constants in place of Constant nodes.
struct Model {
  std::unique_ptr<Graph> graph;
  /// One for each of the graph's inputs and outputs, in order.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  Metadata metadata;
  /// What a user should hear, but that does not stop the model from running.
  std::vector<std::string> warnings;
};

}  // namespace ortolan::impl::ir
