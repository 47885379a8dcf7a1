#pragma once

#include <optional>
#include <vector>

#include "compute/elementwise/program.h"
#include "passes/compilation.h"

namespace ortolan::impl::passes {

/// Elementwise work on float32 values.
struct Chain {
  compute::Program program;
  std::vector<ir::Value*> operands;
};

/// What the node's kernel computes, if that is a program, and its operands are known to be float32.
std::optional<Chain> chain_of(const ir::Node& node, Compilation& compilation);

}  // namespace ortolan::impl::passes
