#pragma once

#include "base/function_ref.h"
#include "ir/model.h"

namespace ortolan::impl::ir {

/// Visits each node of a graph, and then those of its bodies.
void for_each_node(const Graph& graph, FunctionRef<void(Node&)> visit);

/// Visits the constants that a graph, its bodies and its nodes' attributes hold, some of them more than once.
void for_each_constant(const Graph& graph, FunctionRef<void(const Constant&)> visit);
/// Those of the graph, and the inputs' default values.
void for_each_constant(const Model& model, FunctionRef<void(const Constant&)> visit);

}  // namespace ortolan::impl::ir
