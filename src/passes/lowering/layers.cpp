// ONNX Runtime's fused activations, products and normalisations, spelled in standard operators.

#include "passes/lowering/layers.h"

#include <algorithm>
#include <array>
#include <limits>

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

bool scaled_silu(Lowering& op) {
  ir::Value* x = op.input(0);
  ir::Value* scale = op.input(1) != nullptr ? op.add("Reshape", {op.to_float32(op.input(1)), op.list({})})
                                            : op.scalar(op.attributes.number("alpha", 1));
  op.set_output(0, op.add("Swish", {op.add("CastLike", {op.add("Mul", {op.to_float32(x), scale}), x})}));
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

/// Also TransposeMatMul, its older name.
bool fused_matmul(Lowering& op) {
  if (!op.knows_ranks()) return false;
  NodeInfo& node = op.attributes;
  ir::Value* y = op.add("MatMul", {matmul_operand(op, op.input(0), node.flag("transBatchA"), node.flag("transA")),
                                   matmul_operand(op, op.input(1), node.flag("transBatchB"), node.flag("transB"))});
  const float alpha = node.number("alpha", 1);
  op.set_output(0, alpha == 1 ? y : op.add("Mul", {y, op.number(alpha, op.input(0))}));
  return true;
}

/// |a|² - 2 a·b + |b|², which is a matrix product. Rounding can make that negative for points that nearly coincide.
bool distances(Lowering& op) {
  op.expect_rank(0, 2, "[points, coordinates]");
  op.expect_rank(1, 2, "[points, coordinates]");
  const bool takes_root = op.attributes.choice("metric", {"sqeuclidean", "euclidean"}, false);
  const auto squared_norms = [&](size_t input, int64_t keeps_axis) {
    return op.add("ReduceSumSquare", {op.input(input), op.list({1})}, {{"keepdims", keeps_axis}});
  };
  ir::Value* products = op.add("Gemm", {op.input(0), op.input(1)}, {{"alpha", -2.0F}, {"transB", int64_t{1}}});
  ir::Value* squares = op.add("Abs", {op.sum(op.sum(products, squared_norms(0, 1)), squared_norms(1, 0))});
  op.set_output(0, takes_root ? op.add("Sqrt", {squares}) : squares);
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
  constexpr int kOpsetOfMatrices = 13;  // Its Gemm takes a vector as one row.
  ir::Value* y = op.add_node("Gemm", {op.input(0), op.input(1), op.input(2)},
                             op.passed_on({"alpha", "beta", "transA", "transB"}), 1, kOpsetOfMatrices)
                     .output();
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

/// Slides filters over the characters of each word, and keeps each filter's greatest response. A word has as many
/// characters as it has positive ids, but none if its first id is not positive; its embedding is then zero.
bool embed_words(Lowering& op) {
  enum Input : uint8_t { Ids, Filters, Bias, Characters };
  op.expect_rank(Ids, 2, "[words, characters]");
  op.expect_rank(Filters, 4, "[filters, 1, window, character embedding]");
  op.expect_rank(Characters, 2, "[alphabet, character embedding]");
  ir::Value* ids = op.cast(op.input(Ids), ElementType::Int64);
  ir::Value* is_character = op.add("Greater", {ids, op.integer(0)});
  ir::Value* length = op.add("ReduceSum", {op.cast(is_character, ElementType::Int64), op.list({1})});

  // A negative id reads an added row of zeros.
  ir::Value* table = op.add("Pad", {op.input(Characters), op.list({0, 0, 1, 0})});
  ir::Value* characters = op.add("Gather", {table, op.add("Max", {ids, op.integer(-1)})});
  ir::Value* images = op.add("Unsqueeze", {characters, op.list({1})});
  ir::Value* responses = op.add("Squeeze", {op.add("Conv", {images, op.input(Filters), op.input(Bias)}), op.list({3})});

  // A word that is shorter than the window still has one.
  ir::Value* last_window = op.add("Max", {op.add("Sub", {length, op.size(op.input(Filters), 2)}), op.integer(0)});
  ir::Value* is_inside =
      op.add("LessOrEqual", {op.positions(op.size(responses, 2)), op.add("Unsqueeze", {last_window, op.list({1})})});
  responses = op.add("Where", {is_inside, responses, op.number(-std::numeric_limits<float>::infinity(), responses)});
  ir::Value* words = op.add("Tanh", {op.add("ReduceMax", {responses, op.list({2})}, {{"keepdims", int64_t{0}}})});
  ir::Value* is_word = op.add("Gather", {is_character, op.list({0})}, {{"axis", int64_t{1}}});
  op.set_output(0, op.add("Where", {is_word, words, op.number(0, words)}));
  return true;
}

}  // namespace

void embed_and_normalize(Lowering& op, FunctionRef<ir::Value*(size_t, ir::Value*)> look_up, ir::Value* scale,
                         ir::Value* bias, ir::Value* positions) {
  enum Input : uint8_t { Ids, SegmentIds, Words, Positions, Segments, Scale, Bias, Mask };
  if ((op.input(SegmentIds) == nullptr) != (op.input(Segments) == nullptr)) {
    invalid_graph("it has only one of segment_ids and segment_embedding, which go together. Give both or neither.");
  }
  op.expect_rank(Ids, 2, "[batch, sequence]");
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
  rules.push_back({microsoft("CDist"), lower_by<distances>});
  rules.push_back({microsoft("EmbedLayerNormalization"), lower_by<embed_norm>});
  rules.push_back({microsoft("FastGelu"), lower_by<fast_gelu>});
  rules.push_back({microsoft("FusedConv"), lower_by<fused_conv>});
  rules.push_back({microsoft("FusedGemm"), lower_by<fused_gemm>});
  rules.push_back({microsoft("FusedMatMul"), lower_by<fused_matmul>});
  rules.push_back({microsoft("Gelu"), lower_by<gelu>});
  rules.push_back({microsoft("QuickGelu"), lower_by<quick_gelu>});
  rules.push_back({microsoft("ScaledSiLU"), lower_by<scaled_silu>});
  rules.push_back({"SimplifiedLayerNormalization", lower_by<simplified_norm>});
  rules.push_back({microsoft("SkipLayerNormalization"), lower_by<skip_norm>});
  rules.push_back({microsoft("SkipSimplifiedLayerNormalization"), lower_by<skip_simplified_norm>});
  rules.push_back({microsoft("TransposeMatMul"), lower_by<fused_matmul>});
  rules.push_back({microsoft("WordConvEmbedding"), lower_by<embed_words>});
}

}  // namespace ortolan::impl::passes
