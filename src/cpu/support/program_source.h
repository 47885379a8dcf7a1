#pragma once

#include <optional>

#include "compute/elementwise/program.h"
#include "provider/kernel.h"
#include "provider/node_info.h"

namespace ortolan::impl::cpu {

/// A kernel that may be able to join a fused chain, or the epilogue of a product.
class ProgramSource : public Kernel {
 public:
  using Kernel::Kernel;

  /// What the kernel runs for `node`, to the very bit, if the operands are float32. Those are the node's first
  /// `operand_count` inputs, and the result has their broadcast shape. Further inputs, such as Clip's constant bounds,
  /// are absorbed.
  virtual std::optional<compute::Program> program(const ir::Node& node) const = 0;
};

}  // namespace ortolan::impl::cpu
