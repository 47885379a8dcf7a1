#pragma once

#include "passes/compilation.h"

namespace ortolan::impl::passes {

/// Lets the nodes of a float16 or bfloat16 graph, and of its bodies, compute in float32. Returns whether any changed.
bool widen_half_floats(ir::Graph& graph, Compilation& compilation);

}  // namespace ortolan::impl::passes
