#include "cpu/microsoft/expert_activation.h"

#include <array>
#include <limits>

#include "base/error.h"
#include "memory/scratch.h"

namespace ortolan::impl::cpu {
namespace {

using compute::Opcode;

enum class Function : uint8_t { Relu, Relu2, Gelu, Silu, Identity, Swiglu, Geglu };
enum Operand : uint8_t { Gate, LinearTerm, Beta, OperandCount };

constexpr float kInfinity = std::numeric_limits<float>::infinity();

struct Swiglu {
  float alpha;
  float limit;
  bool limits_result;
};

/// Returns the number of the instruction's result.
int append(compute::Program& program, const compute::Instruction& instruction) {
  program.instructions.push_back(instruction);
  return program.operand_count + static_cast<int>(program.instructions.size()) - 1;
}

int append_gate(compute::Program& program, Function function, const Swiglu& swiglu) {
  const auto limited = [&](int x) { return append(program, {Opcode::Clip, x, 0, -kInfinity, swiglu.limit}); };
  const auto swish = [&](int x, float alpha) { return append(program, {Opcode::Swish, x, 0, alpha}); };
  switch (function) {
    case Function::Relu: return append(program, {Opcode::Relu, Gate});
    case Function::Relu2: {
      const int positive = append(program, {Opcode::Relu, Gate});
      return append(program, {Opcode::Mul, positive, positive});
    }
    case Function::Gelu:
    case Function::Geglu: return append(program, {Opcode::GeluTanh, Gate});
    case Function::Silu: return swish(Gate, 1);
    case Function::Swiglu:
      return swiglu.limits_result ? limited(swish(Gate, swiglu.alpha)) : swish(limited(Gate), swiglu.alpha);
    case Function::Identity: break;
  }
  return Gate;
}

}  // namespace

ExpertActivation::ExpertActivation(NodeInfo& node, bool has_fc3)
    : linear_(has_fc3 ? Linear::Fc3 : Linear::None),
      beta_(node.number("activation_beta", 0)),
      program_{.operand_count = OperandCount} {
  const Function function =
      node.choice("activation_type", {"relu", "relu2", "gelu", "silu", "identity", "swiglu", "geglu"}, Function::Relu);
  const Swiglu swiglu{node.number("activation_alpha", 1), node.number("swiglu_limit", kInfinity),
                      node.flag("swiglu_limit_after_activation")};
  const int64_t fusion = node.integer("swiglu_fusion", 0);
  if (function == Function::Swiglu || function == Function::Geglu) {
    if (fusion < 0 || fusion > 2 || has_fc3 != (fusion == 0)) {
      invalid_graph(
          "attribute 'swiglu_fusion' is {}, and it has {} weights for fc3. Give 0 with them; without them, give 1 if "
          "fc1's gates and linear terms alternate, and 2 if the gates come first.",
          fusion, has_fc3 ? "the" : "no");
    }
    if (!has_fc3) linear_ = static_cast<Linear>(fusion);
  }

  const int gate = append_gate(program_, function, swiglu);
  int term = LinearTerm;
  if (function == Function::Swiglu) {
    term = append(program_, {Opcode::Clip, term, 0, -swiglu.limit, swiglu.limit});
    term = append(program_, {Opcode::Add, term, Beta});
  }
  if (linear_ != Linear::None) append(program_, {Opcode::Mul, gate, term});
}

void ExpertActivation::apply(const float* fc1, const float* fc3, std::span<float> result) const {
  const int64_t width = std::ssize(result);
  const Scratch<float> halves(linear_ == Linear::Interleaved ? 2 * width : 0);
  if (linear_ == Linear::Interleaved) {
    for (int64_t i = 0; i < width; ++i) {
      halves[i] = fc1[2 * i];
      halves[width + i] = fc1[(2 * i) + 1];
    }
    fc1 = halves.data();
  }
  const float* term = linear_ == Linear::Fc3 ? fc3 : fc1 + ((fc1_parts() - 1) * width);
  const std::array<compute::Operand, OperandCount> operands{{{fc1, 0, 1}, {term, 0, 1}, {&beta_, 0, 0}}};
  compute::run(program_, operands, 1, width, result.data(), width);
}

}  // namespace ortolan::impl::cpu
