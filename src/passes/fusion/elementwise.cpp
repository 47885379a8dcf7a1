// Neighbouring elementwise operators become one program, which runs by itself or as the epilogue of the node before it.

#include <algorithm>
#include <array>

#include "ops/program.h"
#include "passes/fusion/linear.h"
#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

using compute::Program;

/// `outer`, with `inner` computing its operand `link`. The operands of `inner` keep their numbers.
std::optional<Expression> compose(const Expression& inner, const ir::Value* link, const Expression& outer) {
  Expression whole{{}, inner.operands};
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

bool extend_program(Patch& patch, ir::Node& node) {
  const std::optional<Expression> outer = expression_of(node, patch.compilation());
  if (!outer) return false;
  for (const ir::Value* link : outer->operands) {
    if (!flows_straight_into(link, node)) continue;
    const std::optional<Expression> inner = expression_of(*link->producer(), patch.compilation());
    const std::optional<Expression> whole = inner ? compose(*inner, link, *outer) : std::nullopt;
    if (!whole) continue;
    return patch.replace(patch.add(ops::with_program(ops::named(ops::kElementwise), whole->program), whole->operands));
  }
  return false;
}

bool absorb_as_epilogue(Patch& patch, ir::Node& node) {
  const std::optional<Expression> outer = expression_of(node, patch.compilation());
  if (!outer) return false;
  for (ir::Value* link : outer->operands) {
    ir::Node* host = flows_straight_into(link, node) ? layer_behind(link, node, patch.compilation()) : nullptr;
    if (host == nullptr) continue;
    LayerNode layer(*host);
    Expression inner{ops::read_program(*host), layer.operands};
    inner.operands.insert(inner.operands.begin(), link);
    const std::optional<Expression> whole = compose(inner, link, *outer);
    if (!whole) continue;
    layer.op = ops::with_program(host->op, whole->program);
    layer.operands.assign(whole->operands.begin() + 1, whole->operands.end());
    return patch.replace(layer.add_to(patch, host));
  }
  return false;
}

bool absorb_concat(Patch& patch, ir::Node& node) {
  constexpr size_t kMostParts = 48;
  const std::optional<Expression> outer = expression_of(node, patch.compilation());
  if (!outer || outer->program.instructions.empty()) return false;
  for (ir::Value* link : outer->operands) {
    const ir::Node* concat = made_by(link, "Concat");
    if (concat == nullptr || !flows_straight_into(link, node) || concat->inputs().size() > kMostParts ||
        !works_on_last_axis(*concat) || link->fact.rank() < 2) {
      continue;
    }
    const Expression whole = *compose({{}, {link}}, link, *outer);
    std::vector<ir::Value*> inputs = concat->inputs();
    inputs.insert(inputs.end(), whole.operands.begin() + 1, whole.operands.end());
    return patch.replace(patch.add(ops::with_program(ops::named(ops::kJoinedElementwise), whole.program), inputs));
  }
  return false;
}

}  // namespace

void add_program_rules(Rules& rules) { rules.push_back({Everywhere(), extend_program}); }

void add_epilogue_rules(Rules& rules) {
  rules.push_back({Everywhere(), absorb_as_epilogue});
  rules.push_back({Everywhere(), absorb_concat});
}

}  // namespace ortolan::impl::passes
