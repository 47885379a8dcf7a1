// Chains of elementwise operators become one program, which runs by itself or as the epilogue of the node before it.

#include <algorithm>
#include <array>

#include "cpu/quantized/int8_inputs.h"
#include "cpu/support/program_attributes.h"
#include "passes/chain.h"
#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

using compute::Program;

/// A fused operator that passes its result through a program, as operand 0.
struct EpilogueHost {
  std::string_view type;
  /// The position among its inputs of operand 1.
  size_t first_operand;
};

constexpr std::array kEpilogueHosts{
    EpilogueHost{"Linear", 3},
    EpilogueHost{"BlockLinear", 6},
    EpilogueHost{"ChannelsLastConv", 3},
    EpilogueHost{"ChannelsLastConvTranspose", 3},
    EpilogueHost{"Int8Linear", cpu::int8_input::kFirstOperand},
    EpilogueHost{"ChannelsLastInt8Conv", cpu::int8_input::kFirstOperand},
};

/// `outer`, with `inner` computing its operand `link`. The operands of `inner` keep their numbers.
std::optional<Chain> compose(const Chain& inner, const ir::Value* link, const Chain& outer) {
  Chain whole{{}, inner.operands};
  const auto number_of = [&](const ir::Value* operand) {
    return static_cast<int>(std::ranges::find(whole.operands, operand) - whole.operands.begin());
  };
  for (ir::Value* operand : outer.operands) {
    if (operand != link && number_of(operand) == std::ssize(whole.operands)) whole.operands.push_back(operand);
  }
  whole.program.operand_count = static_cast<int>(whole.operands.size());

  // Appends a program whose operands now have these numbers, and returns the number of its result.
  const auto append = [&](const Program& part, std::vector<int> numbers) {
    for (compute::Instruction instruction : part.instructions) {
      instruction.a = numbers[instruction.a];
      instruction.b = is_binary(instruction.opcode) ? numbers[instruction.b] : 0;
      numbers.push_back(whole.program.operand_count + static_cast<int>(whole.program.instructions.size()));
      whole.program.instructions.push_back(instruction);
    }
    return part.instructions.empty() ? numbers.front() : numbers.back();
  };
  std::vector<int> numbers;
  numbers.reserve(Program::kMaxOperands);
  for (const ir::Value* operand : inner.operands) numbers.push_back(number_of(operand));
  const int linked = append(inner.program, numbers);
  numbers.clear();
  for (const ir::Value* operand : outer.operands) numbers.push_back(operand == link ? linked : number_of(operand));
  append(outer.program, numbers);

  const bool fits = whole.program.operand_count <= Program::kMaxOperands &&
                    whole.program.instructions.size() <= Program::kMaxInstructions;
  return fits ? std::optional(whole) : std::nullopt;
}

/// Whether `node` alone reads the operand, element for element. Fusing across a broadcast would repeat work.
bool flows_straight_into(const ir::Value* operand, const ir::Node& node) {
  return operand->producer() != nullptr && sole_user(operand) == &node && is_float32(operand) &&
         known_equal(operand->fact.dims, node.output()->fact.dims);
}

bool extend_chain(Patch& patch, ir::Node& node) {
  const std::optional<Chain> outer = chain_of(node, patch.compilation());
  if (!outer) return false;
  for (const ir::Value* link : outer->operands) {
    if (!flows_straight_into(link, node)) continue;
    const std::optional<Chain> inner = chain_of(*link->producer(), patch.compilation());
    const std::optional<Chain> whole = inner ? compose(*inner, link, *outer) : std::nullopt;
    if (!whole) continue;
    ir::Operator elementwise = fused("Elementwise");
    cpu::write_program(whole->program, elementwise.attributes);
    return patch.replace(patch.add(std::move(elementwise), whole->operands));
  }
  return false;
}

bool absorb_as_epilogue(Patch& patch, ir::Node& node) {
  const std::optional<Chain> outer = chain_of(node, patch.compilation());
  if (!outer) return false;
  for (ir::Value* link : outer->operands) {
    if (!flows_straight_into(link, node) || link->producer()->op.domain != kFusedDomain) continue;
    ir::Node& host = *link->producer();
    const auto* const kind = std::ranges::find(kEpilogueHosts, host.op.type, &EpilogueHost::type);
    if (kind == kEpilogueHosts.end()) continue;

    Chain inner{cpu::read_program(host.op.attributes), {link}};
    for (size_t i = kind->first_operand; i < host.inputs().size(); ++i) inner.operands.push_back(host.input(i));
    const std::optional<Chain> whole = compose(inner, link, *outer);
    if (!whole) continue;
    std::vector<ir::Value*> inputs = host.inputs();
    inputs.resize(kind->first_operand);
    inputs.insert(inputs.end(), whole->operands.begin() + 1, whole->operands.end());
    ir::Operator extended = host.op;
    cpu::write_program(whole->program, extended.attributes);
    return patch.replace(patch.add_in_place_of(host, std::move(extended), std::move(inputs)).output());
  }
  return false;
}

}  // namespace

void add_chain_rules(Rules& rules) { rules.push_back({"", extend_chain}); }

void add_epilogue_rules(Rules& rules) { rules.push_back({"", absorb_as_epilogue}); }

}  // namespace ortolan::impl::passes
