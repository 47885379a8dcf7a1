#pragma once

#include "passes/compilation.h"

namespace ortolan::impl::passes {

/// Gives `ops::kIntegerBits` to the float products and tables that the plan's precision lets be rounded, and that gain
/// by it on this CPU. It has to see the comparisons, so it comes before those join programs.
void lower_precision(ir::Graph& graph, Compilation& compilation);

}  // namespace ortolan::impl::passes
