#include "passes/query.h"

#include <algorithm>
#include <cmath>

#include "ops/program.h"
#include "ops/softmax_axes.h"

namespace ortolan::impl::passes {

bool is_float32(const ir::Value* value) {
  return value != nullptr && value->fact.is_tensor() && value->fact.type == ElementType::Float32;
}

ir::Node* made_by(const ir::Value* value, OperatorName name) {
  ir::Node* node = value != nullptr ? value->producer() : nullptr;
  return node != nullptr && node->is(name) && node->output() == value ? node : nullptr;
}

ir::Node* sole_user(const ir::Value* value) {
  const ir::Users& users = value->users();
  if (value->is_graph_output() || users.empty()) return nullptr;
  return std::ranges::all_of(users, [&](const ir::Node* user) { return user == users.front(); }) ? users.front()
                                                                                                 : nullptr;
}

bool is_used(const ir::Value* value) { return value != nullptr && value->is_used(); }

bool only_first_output_is_used(const ir::Node& node) {
  return node.output() != nullptr && std::none_of(node.outputs().begin() + 1, node.outputs().end(), is_used);
}

std::optional<double> scalar_of(const ir::Value* value) {
  if (value == nullptr || !value->constant() || value->constant()->size() != 1) return std::nullopt;
  if (!(kNumbers | kBool).contains(value->fact.type)) return std::nullopt;
  return value->fact.value->tensor().number_at(0);
}

bool is_filled_with(const ir::Value* value, double number) {
  if (value == nullptr || !value->constant() || !(kNumbers | kBool).contains(value->fact.type)) return false;
  const Tensor tensor = value->constant()->read();
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if (tensor.number_at(i) != number) return false;
  }
  return true;
}

bool has_denormals(const ir::Value* value) {
  if (!is_float32(value) || !value->constant()) return false;
  const Tensor tensor = value->constant()->read();
  return std::ranges::any_of(tensor.span<float>(), [](float x) { return std::fpclassify(x) == FP_SUBNORMAL; });
}

std::optional<Shape> integers_of(const ir::Value* value) {
  if (value == nullptr || !value->constant() || value->constant()->size() > kMaxRank) return std::nullopt;
  return kIntegers.contains(value->fact.type) ? Integers::of(value->fact)->constants() : std::nullopt;
}

bool follow_from_inputs(const Dims& dims) { return std::ranges::all_of(dims, &Dim::follows_from_inputs); }

bool broadcasts_to(const Dims& from, const Dims& to) {
  return from.size() <= to.size() &&
         std::equal(from.begin(), from.end(), to.end() - from.size(),
                    [](Dim size, Dim target) { return size.is(1) || assume_equal(size, target); });
}

bool is_constant_row(const ir::Value* value, Dim size) {
  return value != nullptr && value->constant() && value->fact.rank() > 0 && size.is(value->constant()->size()) &&
         known_equal(value->fact.dim(-1), size);
}

Axes permutation_of(const ir::Node& transpose) {
  const int rank = transpose.output()->fact.rank();
  const auto* order = transpose.attribute<std::vector<int64_t>>("perm");
  if (order != nullptr && !order->empty()) return normalize_axes(Axes(*order), rank);
  Axes reversed;
  for (int axis = rank - 1; axis >= 0; --axis) reversed.push_back(axis);
  return reversed;
}

std::optional<Axes> reduced_axes(const ir::Node& reduce) {
  if (!reduce.output()->fact.known || reduce.input(0)->fact.rank() == 0) return std::nullopt;
  const auto* listed = reduce.attribute<std::vector<int64_t>>("axes");
  const std::optional<Axes> given = listed != nullptr ? Axes(*listed) : integers_of(reduce.input(1));
  if (!given || given->empty()) return std::nullopt;
  const int rank = reduce.input(0)->fact.rank();
  Axes axes;
  for (int axis = 0; axis < rank; ++axis) {
    if (std::ranges::count(*given, axis) + std::ranges::count(*given, axis - rank) > 0) axes.push_back(axis);
  }
  return axes;
}

bool is_elementwise(const ir::Node& node, Compilation& compilation) {
  return !node.op.is_delegated && compilation.operation(node).traits().elementwise;
}

bool is_discontinuous(const ir::Node& node, const Compilation& compilation) {
  if (node.is("Cast")) return node.output()->fact.is_tensor() && !kFloats.contains(node.output()->fact.type);
  return compilation.has(node, Discontinuous) || (node.is("MaxPool") && is_used(node.output(1)));
}

bool works_on_last_axis(const ir::Node& node) {
  NodeInfo info(node);
  const int64_t axis = node.op.type.ends_with("Softmax") ? ops::SoftmaxAxes(info).axis() : info.integer("axis", -1);
  const Fact& input = node.input(0)->fact;
  return input.is_tensor() && input.rank() > 0 && (axis == -1 || axis == input.rank() - 1);
}

ir::Value* before_head_split(ir::Value* value) {
  const ir::Node* transpose = made_by(value, "Transpose");
  const ir::Node* reshape = transpose != nullptr ? made_by(transpose->input(0), "Reshape") : nullptr;
  if (reshape == nullptr || permutation_of(*transpose) != Axes{0, 2, 1, 3}) return value;
  const Dims& split = reshape->output()->fact.dims;
  const bool splits_heads = known_equal(reshape->input(0)->fact.dims, {split[0], split[1], split[2] * split[3]});
  return splits_heads ? reshape->input(0) : value;
}

bool is_pointwise(const ir::Node& convolution) {
  const Fact& weight = convolution.input(1)->fact;
  return weight.is_tensor() && weight.rank() > 2 && product(weight.dims.slice(2)).is(1) &&
         std::ranges::all_of(list_of(convolution, "strides"), [](int64_t stride) { return stride == 1; }) &&
         std::ranges::all_of(list_of(convolution, "pads"), [](int64_t pad) { return pad == 0; });
}

std::optional<Expression> expression_of(const ir::Node& node, Compilation& compilation) {
  if (node.op.is_delegated || node.outputs().size() != 1 || !is_float32(node.output())) return std::nullopt;
  const auto* source = dynamic_cast<const ops::ProgramSource*>(&compilation.operation(node).kernel());
  std::optional<compute::Program> program = source != nullptr ? source->program(node) : std::nullopt;
  if (!program) return std::nullopt;
  std::vector<ir::Value*> operands = node.inputs();
  operands.resize(program->operand_count);
  if (!std::ranges::all_of(operands, is_float32)) return std::nullopt;
  return Expression{std::move(*program), std::move(operands)};
}

}  // namespace ortolan::impl::passes
