#pragma once

#include "passes/compilation.h"

namespace ortolan::impl::passes {

/// Marks as `exact` each fused convolution whose result is compared or rounded with at most a 1 x 1 convolution
/// between. Winograd's rounding depends on an output's place in its tile, so equal windows would not give equal sums.
void mark_exact_sums(ir::Graph& graph, Compilation& compilation);

}  // namespace ortolan::impl::passes
