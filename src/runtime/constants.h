#pragma once

#include "base/function_ref.h"
#include "ir/model.h"

namespace ortolan::impl::runtime {

/// Visits the constants that a graph, its bodies and its nodes' attributes hold, some of them more than once.
void for_each_constant(const ir::Graph& graph, FunctionRef<void(const ir::Constant&)> visit);
/// Those of the graph, and the inputs' default values.
void for_each_constant(const ir::Model& model, FunctionRef<void(const ir::Constant&)> visit);

}  // namespace ortolan::impl::runtime
