#pragma once

#include "passes/compilation.h"

namespace ortolan::impl::passes {

/// Marks as `exact` each fused convolution whose result is compared or rounded before another product reads it.
/// Winograd's rounding depends on an output's place in its tile, so equal windows would not give equal sums.
void mark_exact_sums(ir::Graph& graph, Compilation& compilation);

}  // namespace ortolan::impl::passes
