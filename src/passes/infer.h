#pragma once

#include "passes/compilation.h"

namespace ortolan::impl::passes {

/// Sets the facts of a node's outputs, and of everything in its bodies, from those of its inputs.
/// A wrong type is an error now. Shapes that clash only leave the outputs unknown, since the node may never run, or
/// the clash may come from a guard that no call will meet; running the node reports them.
void infer(ir::Node& node, Compilation& compilation);

void infer(ir::Graph& graph, Compilation& compilation);

/// Infers a graph, and gives the error of its first node without a body whose shapes clash.
std::optional<Error> find_clash(ir::Graph& graph, Compilation& compilation);

/// Infers a graph that is known not to compile, and gives the message of each node that asks for what Ortolan lacks,
/// such as an element type. The outputs of such a node stay unknown, which may hide faults further on.
std::vector<std::string> find_unimplemented(ir::Graph& graph, Compilation& compilation);

}  // namespace ortolan::impl::passes
