#pragma once

#include "passes/compilation.h"

namespace ortolan::impl::passes {

/// Computes what depends on constants alone. It assumes nothing, so all of a session's plans can start from its result.
void fold_constants(ir::Graph& graph, Compilation& compilation);

/// The least that a plan needs: spells out composite operators, and gives every value its facts.
void lower_and_infer(ir::Graph& graph, Compilation& compilation);

/// Runs all passes on a graph whose inputs have their facts.
void optimize(ir::Graph& graph, Compilation& compilation);

}  // namespace ortolan::impl::passes
