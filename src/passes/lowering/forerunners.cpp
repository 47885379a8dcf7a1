// The operators of com.microsoft that differ little from a standard one, most of them because they came first.

#include "passes/lowering/lowering.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

/// For an operator that ONNX adopted as it was, under the same name.
template <int Opset>
bool adopted(Lowering& op) {
  const ir::Node& node = op.attributes.read_whole();
  op.set_output(0, op.add_node(node.op.type, node.inputs(), node.op.attributes, 1, Opset).output());
  return true;
}

bool expand_dims(Lowering& op) {
  ir::Value* axis = op.reshape(op.cast(op.input(1), ElementType::Int64), {op.list({1})});
  op.set_output(0, op.add("Unsqueeze", {op.input(0), axis}));
  return true;
}

bool range(Lowering& op) {
  ir::Value* step = op.input(2) != nullptr ? op.input(2) : op.number(1, op.input(0));
  op.set_output(0, op.add("Range", {op.input(0), op.input(1), step}));
  return true;
}

bool unique(Lowering& op) {
  op.expect_rank(0, 1, "a vector");
  const ir::Node& standard = op.add_node("Unique", {op.input(0)}, {{"sorted", int64_t{0}}}, 4);
  op.set_output(0, standard.output(0));
  op.set_output(1, standard.output(2));
  op.set_output(2, standard.output(3));
  return true;
}

/// The pads of a transposed convolution crop its result. Those that `auto_pad` works out take their place.
bool conv_transpose(Lowering& op) {
  enum Input : uint8_t { X, Weight, Pads, Bias };
  if (!op.knows_ranks()) return false;
  ir::Value* y = op.add("ConvTranspose", {op.input(X), op.input(Weight)},
                        op.passed_on({"auto_pad", "dilations", "group", "kernel_shape", "output_padding", "strides"}));
  Dims spatial_axes;
  Dims bias_sizes{-1};
  for (int axis = 2; axis < op.input(X)->fact.rank(); ++axis) spatial_axes.push_back(axis), bias_sizes.push_back(1);
  if (!op.attributes.text("auto_pad", "").starts_with("SAME")) {
    y = op.add("Pad", {y, op.add("Neg", {op.input(Pads)}), nullptr, op.list(spatial_axes)});
  }
  if (op.input(Bias) != nullptr) y = op.sum(y, op.reshape(op.input(Bias), {op.list(bias_sizes)}));
  op.set_output(0, y);
  return true;
}

}  // namespace

void add_forerunner_lowering_rules(Rules& rules) {
  rules.push_back({microsoft("ConvTransposeWithDynamicPads"), lower_by<conv_transpose>});
  rules.push_back({microsoft("ExpandDims"), lower_by<expand_dims>});
  rules.push_back({microsoft("GatherND"), lower_by<adopted<11>>});
  rules.push_back({microsoft("GridSample"), lower_by<adopted<16>>});
  rules.push_back({microsoft("Pad"), lower_by<adopted<11>>});
  rules.push_back({microsoft("Range"), lower_by<range>});
  rules.push_back({microsoft("Trilu"), lower_by<adopted<14>>});
  rules.push_back({microsoft("Unique"), lower_by<unique>});
}

}  // namespace ortolan::impl::passes
