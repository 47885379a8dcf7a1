#pragma once

#include "passes/compilation.h"

namespace ortolan::impl::passes {

/// Computes once, as far as the folding budget goes, whatever still follows from constants alone: masks, tables of
/// positions, and weights that no layer has taken as they are stored. Returns whether there was any. In bodies too.
bool precompute(ir::Graph& graph, Compilation& compilation);

}  // namespace ortolan::impl::passes
