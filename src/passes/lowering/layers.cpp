// ONNX Runtime's fused activations, products and normalisations, spelled in standard operators.

#include "passes/lowering/layers.h"

#include <algorithm>
#include <array>

#include "ops/layout.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

/// Also BiasGelu.
bool gelu(Lowering& op) {
  op.set_output(0, op.add("Gelu", {op.sum(op.input(0), op.input(1))}));
  return true;
}

bool fast_gelu(Lowering& op) {
  op.set_output(0, op.add("Gelu", {op.sum(op.input(0), op.input(1))}, {{"approximate", std::string("tanh")}}));
  return true;
}

bool quick_gelu(Lowering& op) {
  op.set_output(0, op.add("Swish", {op.input(0)}, {{"alpha", op.attributes.number("alpha", 1.702F)}}));
  return true;
}

ir::Value* matmul_operand(const Lowering& op, ir::Value* x, bool moves_first_axis, bool transposed) {
  const int rank = x->fact.rank();
  if (rank < 2) return x;
  Axes order = ops::first_axes(rank);
  if (moves_first_axis) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  if (transposed) std::swap(order[rank - 2], order[rank - 1]);
  return op.transpose(x, order);
}

bool fused_matmul(Lowering& op) {
  if (!op.knows_ranks()) return false;
  NodeInfo& node = op.attributes;
  ir::Value* y = op.add("MatMul", {matmul_operand(op, op.input(0), node.flag("transBatchA"), node.flag("transA")),
                                   matmul_operand(op, op.input(1), node.flag("transBatchB"), node.flag("transB"))});
  const float alpha = node.number("alpha", 1);
  op.set_output(0, alpha == 1 ? y : op.add("Mul", {y, op.number(alpha, op.input(0))}));
  return true;
}

ir::Value* activated(Lowering& op, ir::Value* x, ir::Attributes parameters) {
  static constexpr auto kKnown =
      std::to_array<std::string_view>({"Elu", "HardSigmoid", "HardSwish", "LeakyRelu", "Relu", "Selu", "Sigmoid",
                                       "Softplus", "Softsign", "Tanh", "ThresholdedRelu"});
  const std::string name = op.attributes.text("activation", "");
  if (name.empty()) return x;
  if (std::ranges::count(kKnown, name) == 0) {
    fail(ErrorCode::NotImplemented,
         "attribute 'activation' is '{}', which Ortolan lacks. Use the model from before "
         "ONNX Runtime optimized it.",
         name);
  }
  return op.add(name, {x}, std::move(parameters));
}

bool fused_gemm(Lowering& op) {
  ir::Value* y =
      op.add("Gemm", {op.input(0), op.input(1), op.input(2)}, op.passed_on({"alpha", "beta", "transA", "transB"}));
  op.set_output(0, activated(op, y, op.passed_on({"alpha", "beta", "gamma"}, "activation_")));
  return true;
}

bool fused_conv(Lowering& op) {
  ir::Value* y = op.add("Conv", {op.input(0), op.input(1), op.input(2)},
                        op.passed_on({"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"}));
  y = op.sum(y, op.input(3));
  const std::span<const float> numbers = op.attributes.numbers("activation_params");
  const bool clips = op.attributes.text("activation", "") == "Clip";
  if (numbers.size() > 2 || (clips && numbers.size() < 2)) {
    invalid_graph("attribute 'activation_params' has {} numbers. Give 2 for Clip, and at most 2 otherwise.",
                  numbers.size());
  }
  ir::Attributes parameters;
  for (size_t i = 0; i < numbers.size(); ++i) parameters.emplace_back(i == 0 ? "alpha" : "beta", numbers[i]);
  if (clips) {
    op.set_output(0, op.add("Clip", {y, op.number(numbers[0], y), op.number(numbers[1], y)}));
  } else {
    op.set_output(0, activated(op, y, std::move(parameters)));
  }
  return true;
}

/// 1 / sqrt(mean(x * x) + epsilon) over the axes from `axis`, which is negative, on.
ir::Value* inverse_rms(const Lowering& op, ir::Value* x, int64_t axis, float epsilon, ElementType type) {
  Dims axes;
  for (; axis < 0; ++axis) axes.push_back(axis);
  x = op.cast(x, type);
  ir::Value* mean = op.add("ReduceMean", {op.add("Mul", {x, x}), op.list(axes)});
  return op.add("Reciprocal", {op.add("Sqrt", {op.sum(mean, op.number(epsilon, x))})});
}

bool simplified_norm(Lowering& op) {
  if (op.wants(1)) {
    if (!op.knows_ranks()) return false;
    const int rank = op.input(0)->fact.rank();
    op.set_output(1, inverse_rms(op, op.input(0), normalize_axis(op.attributes.integer("axis", -1), rank) - rank,
                                 op.attributes.number("epsilon", 1e-5F),
                                 op.attributes.element_type("stash_type", ElementType::Float32)));
  }
  op.set_output(
      0, op.add("RMSNormalization", {op.input(0), op.input(1)}, op.passed_on({"axis", "epsilon", "stash_type"})));
  return true;
}

constexpr float kBertEpsilon = 1e-12F;

/// The bias goes first, so that the product before it can take it in.
ir::Value* skip_sum(const Lowering& op, size_t bias) {
  ir::Value* sum = op.sum(op.sum(op.input(0), op.input(bias)), op.input(1));
  op.set_output(3, sum);
  return sum;
}

bool skip_norm(Lowering& op) {
  const ir::Node& norm =
      op.add_node("LayerNormalization", {skip_sum(op, 4), op.input(2), op.input(3)},
                  {{"epsilon", op.attributes.number("epsilon", kBertEpsilon)}}, op.wants(1) || op.wants(2) ? 3 : 1);
  for (size_t i = 0; i < norm.outputs().size(); ++i) op.set_output(i, norm.output(i));
  return true;
}

bool skip_simplified_norm(Lowering& op) {
  const float epsilon = op.attributes.number("epsilon", kBertEpsilon);
  ir::Value* sum = skip_sum(op, 3);
  op.set_output(0, op.add("RMSNormalization", {sum, op.input(2)}, {{"epsilon", epsilon}}));
  if (op.wants(1) || op.wants(2)) {
    ir::Value* inverse = inverse_rms(op, sum, -1, epsilon, ElementType::Float32);
    op.set_output(1, op.add("ConstantOfShape", {op.add("Shape", {inverse})}));
    op.set_output(2, inverse);
  }
  return true;
}

bool embed_norm(Lowering& op) {
  enum Input : uint8_t { Scale = 5, Bias, Mask, PositionIds };
  const auto look_up = [&](size_t table, ir::Value* rows) { return op.add("Gather", {op.input(table), rows}); };
  embed_and_normalize(op, look_up, op.input(Scale), op.input(Bias), op.input(PositionIds));
  return true;
}

}  // namespace

void embed_and_normalize(Lowering& op, FunctionRef<ir::Value*(size_t, ir::Value*)> look_up, ir::Value* scale,
                         ir::Value* bias, ir::Value* positions) {
  enum Input : uint8_t { Ids, SegmentIds, Words, Positions, Segments, Scale, Bias, Mask };
  if ((op.input(SegmentIds) == nullptr) != (op.input(Segments) == nullptr)) {
    invalid_graph("it has only one of segment_ids and segment_embedding, which go together. Give both or neither.");
  }
  if (const Fact& ids = op.input(Ids)->fact; ids.is_tensor() && ids.rank() != 2) {
    invalid_graph("'{}' has shape {}, but ids have two axes. Give [batch, sequence].", op.input(Ids)->name, ids.dims);
  }
  if (positions == nullptr) positions = op.positions(op.size(op.input(Ids), 1));
  ir::Value* sum = op.sum(look_up(Words, op.input(Ids)), look_up(Positions, positions));
  if (op.input(Segments) != nullptr) sum = op.sum(sum, look_up(Segments, op.input(SegmentIds)));
  op.set_output(0, op.add("LayerNormalization", {sum, scale, bias},
                          {{"epsilon", op.attributes.number("epsilon", kBertEpsilon)}}));
  ir::Value* mask = op.input(Mask) != nullptr ? op.input(Mask) : op.add("Sub", {op.input(Ids), op.input(Ids)});
  ir::Value* ones = op.cast(op.add("Equal", {mask, op.number(1, mask)}), ElementType::Int32);
  op.set_output(1, op.add("ReduceSum", {ones, op.list({1})}, {{"keepdims", int64_t{0}}}));
  op.set_output(2, sum);
}

void add_layer_lowering_rules(Rules& rules) {
  rules.push_back({microsoft("BiasGelu"), lower_by<gelu>});
  rules.push_back({microsoft("EmbedLayerNormalization"), lower_by<embed_norm>});
  rules.push_back({microsoft("FastGelu"), lower_by<fast_gelu>});
  rules.push_back({microsoft("FusedConv"), lower_by<fused_conv>});
  rules.push_back({microsoft("FusedGemm"), lower_by<fused_gemm>});
  rules.push_back({microsoft("FusedMatMul"), lower_by<fused_matmul>});
  rules.push_back({microsoft("Gelu"), lower_by<gelu>});
  rules.push_back({microsoft("QuickGelu"), lower_by<quick_gelu>});
  rules.push_back({"SimplifiedLayerNormalization", lower_by<simplified_norm>});
  rules.push_back({microsoft("SkipLayerNormalization"), lower_by<skip_norm>});
  rules.push_back({microsoft("SkipSimplifiedLayerNormalization"), lower_by<skip_simplified_norm>});
}

}  // namespace ortolan::impl::passes
