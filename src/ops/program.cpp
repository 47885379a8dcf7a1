#include "ops/program.h"

#include <bit>

namespace ortolan::impl::ops {
namespace {

// The attribute holds the number of operands, and then each instruction's members in order.
constexpr size_t kWordsPerInstruction = 5;

compute::Program decode(std::span<const int64_t> code) {
  compute::Program program;
  if (code.empty()) return program;
  program.operand_count = static_cast<int>(code[0]);
  const auto as_float = [](int64_t word) { return std::bit_cast<float>(static_cast<uint32_t>(word)); };
  for (code = code.subspan(1); !code.empty(); code = code.subspan(kWordsPerInstruction)) {
    program.instructions.push_back({static_cast<compute::Opcode>(code[0]), static_cast<int>(code[1]),
                                    static_cast<int>(code[2]), as_float(code[3]), as_float(code[4])});
  }
  return program;
}

}  // namespace

ir::Operator with_program(ir::Operator op, const compute::Program& program, const char* name) {
  std::vector<int64_t> code{program.operand_count};
  for (const auto& [opcode, a, b, alpha, beta] : program.instructions) {
    code.insert(code.end(),
                {static_cast<int64_t>(opcode), a, b, std::bit_cast<uint32_t>(alpha), std::bit_cast<uint32_t>(beta)});
  }
  return with(std::move(op), {name, std::move(code)});
}

compute::Program read_program(const ir::Node& node, std::string_view name) {
  const auto* code = node.attribute<std::vector<int64_t>>(name);
  return code != nullptr ? decode(*code) : compute::Program();
}

compute::Program read_program(NodeInfo& node, std::string_view name) { return decode(node.integers(name)); }

}  // namespace ortolan::impl::ops
