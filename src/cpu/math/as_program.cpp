#include "cpu/math/as_program.h"

#include "cpu/math/elementwise.h"

namespace ortolan::impl::cpu {

void add_math_family_operators(Registry& registry);

std::optional<compute::Program> as_program(const ir::Node& node) {
  // Of this family alone, since the kernels of others may be costly to make.
  static const Registry* const kRegistry = [] {
    auto* registry = new Registry;
    add_math_family_operators(*registry);
    return registry;
  }();
  const OperatorSpec* spec = kRegistry->find(node.op.domain, node.op.type, node.op.opset);
  if (spec == nullptr) return std::nullopt;

  NodeInfo info(node);
  const std::unique_ptr<Kernel> kernel = spec->create(info);
  const auto* source = dynamic_cast<const ProgramSource*>(kernel.get());
  std::optional<compute::Program> program = source != nullptr ? source->program(node) : std::nullopt;
  for (int i = 0; program && i < program->operand_count; ++i) {
    const ir::Value* operand = node.input(i);
    if (operand == nullptr || !operand->fact.is_tensor() || operand->fact.type != ElementType::Float32) {
      return std::nullopt;
    }
  }
  return program;
}

}  // namespace ortolan::impl::cpu
