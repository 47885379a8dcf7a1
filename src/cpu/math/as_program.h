#pragma once

#include <optional>

#include "compute/elementwise/program.h"
#include "ir/graph.h"

namespace ortolan::impl::cpu {

/// The program that computes a float32 elementwise node, with the very bits of the node's own kernel; nothing for any
/// other node, or if the types of the inputs are unknown. Its operands are the node's first `operand_count` inputs, and
/// the result has their broadcast shape. Further inputs, such as Clip's constant bounds, are absorbed.
std::optional<compute::Program> as_program(const ir::Node& node);

}  // namespace ortolan::impl::cpu
