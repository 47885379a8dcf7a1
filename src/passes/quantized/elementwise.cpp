// An elementwise program between DequantizeLinear and QuantizeLinear works on the bytes. If its result depends on one
// tensor of bytes alone it becomes a table, and so do all the steps of a spelled-out activation together.

#include <algorithm>
#include <array>
#include <numeric>

#include "ops/program.h"
#include "passes/quantized/query.h"
#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

using compute::kByteCount;

/// What a QuantizeLinear quantizes.
Expression expression_behind(const ir::Node& quantize, Compilation& compilation) {
  ir::Value* reals = quantize.input(0);
  const ir::Node* node = sole_user(reals) == &quantize ? reals->producer() : nullptr;
  return (node != nullptr ? expression_of(*node, compilation) : std::nullopt).value_or(Expression{{}, {reals}});
}

/// Of the bytes that `value` is dequantized from, if any.
std::optional<compute::Quantization> quantization_behind(const ir::Value* value) {
  const ir::Node* dequantize = dequantizer_of(value);
  return dequantize != nullptr ? quantization_of(*dequantize) : std::nullopt;
}

/// Gives what `operand` is for each byte of `source`, and sets that if it is null. False if there is no such function.
bool tabulate(const ir::Value* operand, ir::Value*& source, std::span<float> numbers) {
  if (const std::optional<double> number = scalar_of(operand)) {
    std::ranges::fill(numbers, static_cast<float>(*number));
    return true;
  }
  const std::optional<compute::Quantization> quantization = quantization_behind(operand);
  if (!quantization) return false;
  ir::Value* bytes = operand->producer()->input(0);
  std::array<uint8_t, kByteCount> codes{};
  if (const std::optional<double> code = scalar_of(bytes)) {
    codes.fill(static_cast<uint8_t>(static_cast<int>(*code)));
  } else {
    std::iota(codes.begin(), codes.end(), 0);
    if (const ir::Node* table = made_by(bytes, ops::ByteTable::kName)) {
      std::copy_n(table->input(ops::ByteTable::Table)->constant()->read().data<uint8_t>(), kByteCount, codes.begin());
      bytes = table->input(ops::ByteTable::X);
    }
    if (source != nullptr && source != bytes) return false;
    source = bytes;
  }
  compute::dequantize(codes.data(), kByteCount, *quantization, numbers.data());
  return true;
}

bool replace_by_table(Patch& patch, const ir::Node& node, const Expression& expression,
                      const compute::Quantization& to) {
  std::vector<std::array<float, kByteCount>> numbers(expression.operands.size());
  std::vector<compute::Operand> operands;
  ir::Value* source = nullptr;
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (!tabulate(expression.operands[i], source, numbers[i])) return false;
    operands.push_back({numbers[i].data(), 0, 1});
  }
  if (source == nullptr || !known_equal(source->fact.dims, node.output()->fact.dims)) return false;
  std::array<float, kByteCount> results{};
  run(expression.program, operands, 1, kByteCount, results.data(), kByteCount);
  Tensor table = Tensor::allocate(to.type, {kByteCount});
  compute::quantize(results.data(), kByteCount, to, table.mutable_data<uint8_t>());
  return patch.replace(patch.add(ops::named(ops::ByteTable::kName), {source, patch.constant(std::move(table))}));
}

bool replace_by_program(Patch& patch, Expression expression, const compute::Quantization& to) {
  if (expression.program.instructions.empty() ||
      !std::ranges::any_of(expression.operands,
                           [](const ir::Value* operand) { return quantization_behind(operand).has_value(); })) {
    return false;
  }
  ops::Int8Elementwise fused{.is_signed = to.type == ElementType::Int8};
  for (ir::Value*& operand : expression.operands) {
    const std::optional<compute::Quantization> from = quantization_behind(operand);
    if (from) operand = operand->producer()->input(0);
    fused.scales.push_back(from ? from->scale : 1);
    fused.zero_points.push_back(from ? from->zero_point : 0);
  }
  fused.scales.push_back(to.scale);
  fused.zero_points.push_back(to.zero_point);
  return patch.replace(
      patch.add(ops::with_program(ops::write(fused), expression.program), std::move(expression.operands)));
}

bool compute_on_bytes(Patch& patch, ir::Node& node) {
  const std::optional<compute::Quantization> to = quantization_of(node);
  if (!to) return false;
  const Expression expression = expression_behind(node, patch.compilation());
  return replace_by_table(patch, node, expression, *to) || replace_by_program(patch, expression, *to);
}

}  // namespace

void add_int8_elementwise_rules(Rules& rules) { rules.push_back({"QuantizeLinear", compute_on_bytes}); }

}  // namespace ortolan::impl::passes
