#pragma once

#include <array>
#include <span>

#include "compute/elementwise/program.h"
#include "ops/definition.h"
#include "provider/kernel.h"

// How nodes hold programs of elementwise operators, and how passes learn them from kernels.
namespace ortolan::impl::ops {

inline constexpr const char* kProgramAttribute = "program";
/// Of an ExpandedDepthwiseConv: the program of its first layer.
inline constexpr const char* kExpansionProgram = "expansion";

/// The operator with this program, in place of any that it has.
ir::Operator with_program(ir::Operator op, const compute::Program& program, const char* name = kProgramAttribute);
/// For a node without one, the program that changes nothing.
compute::Program read_program(const ir::Node& node, std::string_view name = kProgramAttribute);
compute::Program read_program(NodeInfo& node, std::string_view name = kProgramAttribute);

/// A node's inputs from `first` on, which its program reads.
class ProgramOperands {
 public:
  ProgramOperands(const Execution& op, size_t first) {
    for (size_t i = first; i < op.input_count(); ++i) tensors_[count_++] = &op.input(i);
  }

  std::span<const Tensor* const> list() const { return {tensors_.data(), count_}; }

 private:
  std::array<const Tensor*, compute::Program::kMaxOperands> tensors_{};
  size_t count_ = 0;
};

/// A kernel that may be able to join a fused program, or the epilogue of a product.
class ProgramSource : public Kernel {
 public:
  using Kernel::Kernel;

  /// What the kernel runs for `node`, to the very bit, if the operands are float32. Those are the node's first
  /// `operand_count` inputs, and the result has their broadcast shape. Further inputs, such as Clip's constant bounds,
  /// are absorbed.
  virtual std::optional<compute::Program> program(const ir::Node& node) const = 0;
};

}  // namespace ortolan::impl::ops
