#include "cpu/math/elementwise.h"

#include <array>
#include <utility>

#include "compute/convert/convert.h"
#include "cpu/math/symbolic_elements.h"
#include "ir/graph.h"

namespace ortolan::impl::cpu {
namespace {

Traits traits_for(const NodeInfo& node, const Formula& formula) {
  // A third input is read after the output has been written, and may be the same tensor as the first.
  return {.strided = InputSet::all(),
          .overwrites = node.input_count() <= 2 ? InputSet{0, 1} : InputSet(),
          .elementwise = formula.broadcasts,
          .computes_in_float32 = !formula.program || formula.is_first_step || node.input_count() > 2};
}

/// The binary `instruction` applied from left to right.
compute::Program folded(compute::Instruction instruction, int operand_count) {
  compute::Program program{operand_count};
  for (instruction.b = 1; instruction.b < operand_count; ++instruction.b) {
    program.instructions.push_back(instruction);
    instruction.a = operand_count + instruction.b - 1;
  }
  return program;
}

}  // namespace

std::optional<double> constant_number(const ir::Node& node, size_t input) {
  const ir::Value* value = node.input(input);
  if (value == nullptr || !value->constant() || value->constant()->size() != 1) return std::nullopt;
  if (!kNumbers.contains(value->constant()->type())) return std::nullopt;
  return value->constant()->small()->tensor().number_at(0);
}

Elementwise::Elementwise(const NodeInfo& node, Formula formula)
    : ProgramSource(traits_for(node, formula)), formula_(std::move(formula)) {}

void Elementwise::infer(Inference& op) const {
  const ElementType type = formula_.gives_bool ? ElementType::Bool : op.input(0).type;
  const Dims dims = broadcast_inputs(op);
  op.set_output(0, type, dims);
  if (formula_.symbolic == nullptr) return;
  carry_elements(op, type, dims, [&](std::span<const Dim> elements) {
    Dim result = formula_.symbolic(elements[0], elements[elements.size() > 1 ? 1 : 0]);
    for (size_t i = 2; i < elements.size(); ++i) result = formula_.symbolic(result, elements[i]);
    return result;
  });
}

void Elementwise::execute(Execution& op) const {
  if (op.input_count() == 1) return apply(std::array{&op.input(0)}, op.output(), op.threads());
  apply(std::array{&op.input(0), &op.input(1)}, op.output(), op.threads());
  for (size_t i = 2; i < op.input_count(); ++i)
    apply(std::array{&op.output(), &op.input(i)}, op.output(), op.threads());
}

void Elementwise::apply(std::span<const Tensor* const> inputs, const Tensor& output, const Threads& threads) const {
  const ElementType type = inputs[0]->type();
  if ((kFloat32 | kHalfFloats).contains(type) && formula_.program)
    return run(*formula_.program, inputs, output, threads);
  if (const ElementLoop loop = formula_.loops(type)) {
    return compute::map_pairs(inputs, output, threads, formula_.loop_cost,
                              [&](const void* const* from, compute::Repeated repeated, void* to, int64_t count) {
                                loop(from, repeated, to, count, formula_.coefficients);
                              });
  }
  const Tensor first = compute::converted(*inputs.front(), ElementType::Float64, threads);
  const Tensor result = Tensor::allocate(ElementType::Float64, output.shape());
  apply(std::array{&first}, result, threads);
  compute::convert(result, output, threads);
}

std::optional<compute::Program> Elementwise::program(const ir::Node& node) const {
  const auto count = static_cast<int>(node.inputs().size());
  if (!formula_.program || count == formula_.program->operand_count) return formula_.program;
  if (count > compute::Program::kMaxOperands) return std::nullopt;
  return folded(formula_.program->instructions.front(), count);
}

std::unique_ptr<Kernel> elementwise(const NodeInfo& node, Formula formula) {
  return std::make_unique<Elementwise>(node, std::move(formula));
}

compute::Program program_of(compute::Opcode opcode, Coefficients coefficients) {
  if (is_binary(opcode)) return {2, {{opcode, 0, 1}}};
  return {1, {{opcode, 0, 0, static_cast<float>(coefficients.alpha), static_cast<float>(coefficients.beta)}}};
}

ElementType without_sign(ElementType type) {
  switch (type) {
    case ElementType::Bool:
    case ElementType::Int8: return ElementType::UInt8;
    case ElementType::Int16: return ElementType::UInt16;
    case ElementType::Int32: return ElementType::UInt32;
    case ElementType::Int64: return ElementType::UInt64;
    default: return type;
  }
}

}  // namespace ortolan::impl::cpu
