#pragma once

#include <string>

#include "passes/compilation.h"

namespace ortolan::impl::runtime {

/// A line for each step of a compiled graph, with shapes, memory and the model's nodes behind it; then the guards, and
/// the refusals that the compilation heard.
std::string explain(const ir::Graph& graph, passes::Compilation& compilation);

}  // namespace ortolan::impl::runtime
