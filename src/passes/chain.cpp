#include "passes/chain.h"

#include <algorithm>
#include <utility>

#include "cpu/support/program_source.h"
#include "passes/query.h"

namespace ortolan::impl::passes {

std::optional<Chain> chain_of(const ir::Node& node, Compilation& compilation) {
  if (node.op.is_delegated || node.outputs().size() != 1 || !is_float32(node.output())) return std::nullopt;
  const auto* source = dynamic_cast<const cpu::ProgramSource*>(&compilation.operation(node).kernel());
  std::optional<compute::Program> program = source != nullptr ? source->program(node) : std::nullopt;
  if (!program) return std::nullopt;
  std::vector<ir::Value*> operands = node.inputs();
  operands.resize(program->operand_count);
  if (!std::ranges::all_of(operands, is_float32)) return std::nullopt;
  return Chain{std::move(*program), std::move(operands)};
}

}  // namespace ortolan::impl::passes
