// Spells the quantized composites of com.microsoft in the standard's dynamic or QDQ form, which other rules then fuse.

#include "ops/layout.h"
#include "passes/lowering/attention.h"
#include "passes/lowering/layers.h"
#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

/// An input whose scale and zero point follow it.
ir::Value* dequantized(const Lowering& op, size_t input) {
  return op.add("DequantizeLinear", {op.input(input), op.input(input + 1), op.input(input + 2)});
}

ir::Value* quantized(const Lowering& op, ir::Value* x, ir::Value* scale, ir::Value* zero_point, const ir::Value* like) {
  return op.add("QuantizeLinear", {x, scale, zero_point}, {{"output_dtype", static_cast<int64_t>(like->fact.type)}});
}

/// Sets the output, by a scale and the zero point after it, to bytes of the type of input `like`.
bool set_quantized(const Lowering& op, ir::Value* result, size_t scale, size_t like = 0) {
  op.set_output(0, quantized(op, result, op.input(scale), op.input(scale + 1), op.input(like)));
  return true;
}

/// `inputs` are MatMulInteger's.
ir::Value* scaled_product(const Lowering& op, std::vector<ir::Value*> inputs, ir::Value* a_scale, ir::Value* b_scale) {
  const ElementType type = b_scale->fact.type;
  // The product of a vector has no axis of rows.
  if (inputs[0]->fact.rank() == 1 && b_scale->fact.rank() > 1) b_scale = op.add("Squeeze", {b_scale, op.list({-2})});
  ir::Value* sums = op.cast(op.add("MatMulInteger", std::move(inputs)), ElementType::Float32);
  ir::Value* scale = op.add("Mul", {op.cast(a_scale, ElementType::Float32), op.cast(b_scale, ElementType::Float32)});
  return op.cast(op.add("Mul", {sums, scale}), type);
}

bool dynamic_matmul(Lowering& op) {
  enum Input : uint8_t { A, B, BScale, BZero, Bias };
  if (!op.knows_ranks()) return false;
  const ir::Node& a = op.add_node("DynamicQuantizeLinear", {op.input(A)}, {}, 3);
  ir::Value* product =
      scaled_product(op, {a.output(0), op.input(B), a.output(2), op.input(BZero)}, a.output(1), op.input(BScale));
  op.set_output(0, op.sum(product, op.input(Bias)));
  return true;
}

bool matmul_to_float(Lowering& op) {
  enum Input : uint8_t { A, B, AScale, BScale, AZero, BZero, Bias };
  if (!op.knows_ranks()) return false;
  ir::Value* product = scaled_product(op, {op.input(A), op.input(B), op.input(AZero), op.input(BZero)},
                                      op.input(AScale), op.input(BScale));
  op.set_output(0, op.sum(product, op.input(Bias)));
  return true;
}

bool matmul_int16(Lowering& op) {
  op.set_output(0,
                op.add("MatMul", {op.cast(op.input(0), ElementType::Int32), op.cast(op.input(1), ElementType::Int32)}));
  return true;
}

bool attention(Lowering& op) {
  enum Input : uint8_t { X, Weight, Bias, XScale, WeightScale, Mask, XZero, WeightZero, Past };
  if (!op.knows_ranks()) return false;
  ir::Value* product = scaled_product(op, {op.input(X), op.input(Weight), op.input(XZero), op.input(WeightZero)},
                                      op.input(XScale), op.input(WeightScale));
  attend_to_projection(op, op.sum(product, op.input(Bias)), {op.input(Mask), op.input(Past), nullptr});
  return true;
}

bool gemm(Lowering& op) {
  enum Input : uint8_t { A, AScale, AZero, B, BScale, BZero, C, YScale, YZero };
  if (!op.knows_ranks()) return false;
  ir::Value* a_scale = op.add("Mul", {op.input(AScale), op.number(op.attributes.number("alpha", 1), op.input(AScale))});
  ir::Value* a = op.add("DequantizeLinear", {op.input(A), a_scale, op.input(AZero)});
  ir::Value* b = op.add("DequantizeLinear", {op.input(B), op.input(BScale), op.input(BZero)},
                        {{"axis", int64_t{op.attributes.flag("transB") ? 0 : 1}}});
  ir::Value* c = op.input(C);
  if (c != nullptr) c = op.add("Mul", {op.cast(c, ElementType::Float32), op.add("Mul", {a_scale, op.input(BScale)})});
  ir::Value* result = op.add("Gemm", {a, b, c}, op.passed_on({"transA", "transB"}));
  if (op.input(YScale) != nullptr) return set_quantized(op, result, YScale, op.input(YZero) != nullptr ? YZero : A);
  op.set_output(0, result);
  return true;
}

/// Only the rows that are looked up are dequantized.
bool embed_norm(Lowering& op) {
  enum Input : uint8_t { Ids, SegmentIds, Words, Positions, Segments, Scale, Bias };
  constexpr size_t kToScale = 6;
  constexpr size_t kToZeroPoint = 11;
  if (!op.knows_ranks()) return false;
  const auto numbers = [&](size_t input, ir::Value* bytes) {
    if (op.input(input + kToScale) == nullptr) {
      invalid_graph("it has segment_embedding without segment_embedding_scale. Give both or neither.");
    }
    for (const ir::Value* parameter : {op.input(input + kToScale), op.input(input + kToZeroPoint)}) {
      if (parameter == nullptr || !known_different(parameter->fact.size(), 1)) continue;
      invalid_graph("'{}' has shape {}, but a table has one scale and one zero point. Quantize it per tensor.",
                    parameter->name, parameter->fact.dims);
    }
    return op.add("DequantizeLinear", {bytes, op.input(input + kToScale), op.input(input + kToZeroPoint)});
  };
  const auto look_up = [&](size_t table, ir::Value* rows) {
    return numbers(table, op.add("Gather", {op.input(table), rows}));
  };
  embed_and_normalize(op, look_up, numbers(Scale, op.input(Scale)), numbers(Bias, op.input(Bias)));
  return true;
}

bool unary(const Lowering& op, const char* type, std::initializer_list<std::string_view> attributes = {}) {
  return op.knows_ranks() && set_quantized(op, op.add(type, {dequantized(op, 0)}, op.passed_on(attributes)), 3);
}

bool binary(const Lowering& op, const char* type) {
  return op.knows_ranks() && set_quantized(op, op.add(type, {dequantized(op, 0), dequantized(op, 3)}), 6);
}

/// Takes the images of a node that may have its channels last to ONNX's layout, and back.
class ImageLayout {
 public:
  ImageLayout(const Lowering& op, bool channels_last)
      : op_(&op), axes_(ops::first_axes(op.input(0)->fact.rank())), moves_(channels_last && axes_.size() > 2) {}

  ir::Value* to_onnx(ir::Value* x) const { return moves_ ? op_->transpose(x, ops::channels_first(axes_)) : x; }
  ir::Value* from_onnx(ir::Value* y) const { return moves_ ? op_->transpose(y, ops::channels_last(axes_)) : y; }

 private:
  const Lowering* op_;
  Axes axes_;
  bool moves_;
};

bool pool(Lowering& op, const char* type) {
  if (!op.knows_ranks()) return false;
  const ImageLayout layout(op, op.attributes.flag("channels_last"));
  constexpr int kOpsetThatCountsAllTaps = 7;
  const ir::Node& pooled =
      op.add_node(type, {layout.to_onnx(dequantized(op, 0))},
                  op.passed_on({"auto_pad", "ceil_mode", "count_include_pad", "kernel_shape", "pads", "strides"}), 1,
                  kOpsetThatCountsAllTaps);
  return set_quantized(op, layout.from_onnx(pooled.output()), 3);
}

bool max_pool(Lowering& op) {
  if (!op.knows_ranks()) return false;
  const ImageLayout layout(op, true);
  ir::Value* y = op.add("MaxPool", {layout.to_onnx(op.input(0))},
                        op.passed_on({"auto_pad", "ceil_mode", "dilations", "kernel_shape", "pads", "strides"}));
  op.set_output(0, layout.from_onnx(y));
  return true;
}

bool conv(Lowering& op) {
  if (!op.knows_ranks()) return false;
  const ImageLayout layout(op, op.attributes.flag("channels_last"));
  ir::Value* y = op.add("QLinearConv", inputs_with_first(op.attributes.read_whole(), layout.to_onnx(op.input(0))),
                        op.passed_on({"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"}));
  op.set_output(0, layout.from_onnx(y));
  return true;
}

bool sigmoid(Lowering& op) { return unary(op, "Sigmoid"); }
bool leaky_relu(Lowering& op) { return unary(op, "LeakyRelu", {"alpha"}); }
bool add(Lowering& op) { return binary(op, "Add"); }
bool multiply(Lowering& op) { return binary(op, "Mul"); }
bool average_pool(Lowering& op) { return pool(op, "AveragePool"); }
bool global_average_pool(Lowering& op) { return pool(op, "GlobalAveragePool"); }

bool reduce_mean(Lowering& op) {
  if (!op.knows_ranks()) return false;
  ir::Value* axes = op.list(Dims(op.attributes.integers("axes")));
  return set_quantized(op, op.add("ReduceMean", {dequantized(op, 0), axes}, op.passed_on({"keepdims"})), 3);
}

/// Before opset 13, a softmax runs over all axes from `axis` on. The range 0..1 has a whole number of steps.
bool softmax(Lowering& op) {
  if (!op.knows_ranks()) return false;
  const ir::Node& shares = op.add_node("Softmax", {dequantized(op, 0)}, {{"axis", op.attributes.integer("axis", -1)}},
                                       1, op.attributes.integer("opset") >= 13 ? kNewestOpset : 11);
  ir::Value* step = op.add("Reciprocal", {op.add("Floor", {op.add("Reciprocal", {op.input(3)})})});
  op.set_output(0, quantized(op, shares.output(), step, op.input(4), op.input(0)));
  return true;
}

bool where(Lowering& op) {
  return op.knows_ranks() &&
         set_quantized(op, op.add("Where", {op.input(0), dequantized(op, 1), dequantized(op, 4)}), 7, 1);
}

/// Each part is requantized by itself, which costs nothing for those that already have the result's parameters.
bool concat(Lowering& op) {
  if (!op.knows_ranks()) return false;
  if (op.attributes.input_count() % 3 != 2) {
    invalid_graph("it has {} inputs. Give the output's scale and zero point, and then three inputs for each tensor.",
                  op.attributes.input_count());
  }
  std::vector<ir::Value*> parts;
  for (size_t i = 2; op.input(i) != nullptr; i += 3) {
    parts.push_back(op.add("QuantizeLinear", {dequantized(op, i), op.input(0), op.input(1)}));
  }
  op.set_output(0, op.add("Concat", std::move(parts), op.passed_on({"axis"})));
  return true;
}

}  // namespace

void add_quantized_lowering_rules(Rules& rules) {
  rules.push_back({microsoft("DynamicQuantizeMatMul"), lower_by<dynamic_matmul>});
  rules.push_back({microsoft("MatMulInteger16"), lower_by<matmul_int16>});
  rules.push_back({microsoft("MatMulIntegerToFloat"), lower_by<matmul_to_float>});
  rules.push_back({microsoft("NhwcMaxPool"), lower_by<max_pool>});
  rules.push_back({microsoft("QAttention"), lower_by<attention>});
  rules.push_back({microsoft("QEmbedLayerNormalization"), lower_by<embed_norm>});
  rules.push_back({microsoft("QGemm"), lower_by<gemm>});
  rules.push_back({microsoft("QLinearAdd"), lower_by<add>});
  rules.push_back({microsoft("QLinearAveragePool"), lower_by<average_pool>});
  rules.push_back({microsoft("QLinearConcat"), lower_by<concat>});
  rules.push_back({microsoft("QLinearConv"), lower_by<conv>});
  rules.push_back({microsoft("QLinearGlobalAveragePool"), lower_by<global_average_pool>});
  rules.push_back({microsoft("QLinearLeakyRelu"), lower_by<leaky_relu>});
  rules.push_back({microsoft("QLinearMul"), lower_by<multiply>});
  rules.push_back({microsoft("QLinearReduceMean"), lower_by<reduce_mean>});
  rules.push_back({microsoft("QLinearSigmoid"), lower_by<sigmoid>});
  rules.push_back({microsoft("QLinearSoftmax"), lower_by<softmax>});
  rules.push_back({microsoft("QLinearWhere"), lower_by<where>});
}

}  // namespace ortolan::impl::passes
