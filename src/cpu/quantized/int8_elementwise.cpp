// Elementwise operators between quantized tensors, with the very bits of their float spelling but no float tensors.

#include <algorithm>
#include <array>
#include <vector>

#include "compute/convert/quantize.h"
#include "compute/elementwise/elementwise_loop.h"
#include "cpu/math/symbolic_elements.h"
#include "memory/scratch.h"
#include "ops/operators.h"
#include "ops/program.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

using compute::kBytes;
using compute::Program;

class ByteTable final : public Kernel, ops::ByteTable {
 public:
  ByteTable() : Kernel({.overwrites = {X}}) {}

  void infer(Inference& op) const override {
    op.expect_dims(Table, {compute::kByteCount});
    op.set_output(0, op.input(Table).type, op.input(X).dims);
  }

  void execute(Execution& op) const override {
    compute::parallel_for_elements(op.threads(), op.output().size(), 2, [&](int64_t begin, int64_t end) {
      compute::look_up(op.input(X).data<uint8_t>() + begin, end - begin, op.input(Table).data<uint8_t>(),
                       op.output().mutable_data<uint8_t>() + begin);
    });
  }
};

class Int8Elementwise final : public Kernel {
 public:
  explicit Int8Elementwise(NodeInfo& node) : Kernel({.strided = InputSet::all()}), program_(ops::read_program(node)) {
    const auto [scales, zero_points, is_signed] = ops::read<ops::Int8Elementwise>(node);
    if (static_cast<size_t>(program_.operand_count) != node.input_count() || scales.size() != node.input_count() + 1 ||
        zero_points.size() != scales.size() || program_.operand_count > Program::kMaxOperands) {
      internal_error("the attributes of a quantized elementwise node do not suit its inputs");
    }
    const ElementType type = is_signed ? ElementType::Int8 : ElementType::UInt8;
    for (size_t i = 0; i < scales.size(); ++i) {
      quantizations_.push_back({type, scales[i], static_cast<int32_t>(zero_points[i])});
    }
  }

  void infer(Inference& op) const override { op.set_output(0, quantizations_.back().type, broadcast_inputs(op)); }

  void execute(Execution& op) const override {
    std::array<const Tensor*, Program::kMaxOperands> inputs{};
    for (size_t i = 0; i < op.input_count(); ++i) inputs[i] = &op.input(i);
    compute::map_elements(std::span(inputs).first(op.input_count()), op.output(), op.threads(), 4,
                          [&](const void* const* from, void* to, int64_t count) {
                            compute_run(op, from, static_cast<uint8_t*>(to), count);
                          });
  }

 private:
  compute::Quantization quantization_of(const Execution& op, int input) const {
    return {op.input(input).type(), quantizations_[input].scale, quantizations_[input].zero_point};
  }

  bool is_sum_or_product(const Execution& op) const {
    if (program_.instructions.size() != 1) return false;
    const auto [opcode, a, b, alpha, beta] = program_.instructions[0];
    return (opcode == compute::Opcode::Add || opcode == compute::Opcode::Mul) && kBytes.contains(op.input(a).type()) &&
           kBytes.contains(op.input(b).type());
  }

  void compute_run(const Execution& op, const void* const* from, uint8_t* to, int64_t size) const {
    if (is_sum_or_product(op)) {
      const auto bytes = [&](int i) -> compute::QuantizedBytes {
        return {static_cast<const uint8_t*>(from[i]), quantization_of(op, i)};
      };
      const compute::Instruction& only = program_.instructions[0];
      return compute::combine(bytes(only.a), bytes(only.b), only.opcode == compute::Opcode::Mul, size,
                              quantizations_.back(), to);
    }
    constexpr int64_t kPiece = 1024;
    const Scratch<float> scratch((program_.operand_count + 1) * kPiece);
    float* const result = scratch.end() - kPiece;
    std::array<compute::Operand, Program::kMaxOperands> operands{};
    for (int64_t first = 0; first < size; first += kPiece) {
      const int64_t count = std::min(kPiece, size - first);
      for (int i = 0; i < program_.operand_count; ++i) {
        if (op.input(i).type() == ElementType::Float32) {
          operands[i] = {static_cast<const float*>(from[i]) + first, 0, 1};
          continue;
        }
        compute::dequantize(static_cast<const uint8_t*>(from[i]) + first, count, quantization_of(op, i),
                            &scratch[i * kPiece]);
        operands[i] = {&scratch[i * kPiece], 0, 1};
      }
      run(program_, std::span(operands).first(program_.operand_count), 1, count, result, count);
      compute::quantize(result, count, quantizations_.back(), to + first);
    }
  }

  Program program_;
  /// All with the output's type.
  std::vector<compute::Quantization> quantizations_;
};

}  // namespace

void add_int8_elementwise_operators(Registry& registry) {
  registry.add(ops::ByteTable::kName, {kBytes, kBytes}, make<ByteTable>);
  registry.add(ops::Int8Elementwise::kName, {kBytes | kFloat32, repeated(kBytes | kFloat32)}, make<Int8Elementwise>);
}

}  // namespace ortolan::impl::cpu
