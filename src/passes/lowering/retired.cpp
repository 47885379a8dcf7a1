// Operators and forms that ONNX has dropped or never had, spelled in today's.

#include "passes/lowering/retired.h"

#include <algorithm>
#include <climits>

#include "passes/lowering/lowering.h"
#include "passes/rewrite.h"
#include "provider/attribute_checks.h"

namespace ortolan::impl::passes {
namespace {

ir::Value* times(const Lowering& op, ir::Value* x, float factor) { return op.add("Mul", {x, op.number(factor, x)}); }

bool affine(Lowering& op) {
  ir::Value* scaled = times(op, op.input(0), op.attributes.number("alpha", 1));
  op.set_output(0, op.sum(scaled, op.number(op.attributes.number("beta", 0), scaled)));
  return true;
}

bool scale(Lowering& op) {
  op.set_output(0, times(op, op.input(0), op.attributes.number("scale", 1)));
  return true;
}

/// alpha * function(beta * x)
bool scaled_activation(Lowering& op, const char* function) {
  ir::Value* y = op.add(function, {times(op, op.input(0), op.attributes.number("beta"))});
  op.set_output(0, times(op, y, op.attributes.number("alpha")));
  return true;
}

bool scaled_tanh(Lowering& op) { return scaled_activation(op, "Tanh"); }
bool parametric_softplus(Lowering& op) { return scaled_activation(op, "Softplus"); }

/// Unlike an Add, which would broadcast, BatchNormalization insists on one bias for each channel.
bool image_scaler(Lowering& op) {
  if (!op.attributes.has("bias")) return scale(op);
  const std::span<const float> bias = op.attributes.numbers("bias");
  const auto vector_of = [&](std::span<const float> items) {
    return op.patch().constant(Tensor::of({std::ssize(items)}, items));
  };
  const auto filled = [&](float value) { return vector_of(std::vector(bias.size(), value)); };
  op.set_output(0,
                op.add("BatchNormalization",
                       {op.input(0), filled(op.attributes.number("scale", 1)), vector_of(bias), filled(0), filled(1)},
                       {{"epsilon", 0.0F}}));
  return true;
}

/// Unlike a Slice, which would clamp, a Split fails if the image is too small.
bool crop(Lowering& op) {
  const std::span<const int64_t> border = op.attributes.integers("border");  // left, top, right, bottom
  const std::span<const int64_t> size = op.attributes.integers("scale");     // height, width
  expect_length("border", border.size(), 4, "side");
  if (!size.empty()) expect_length("scale", size.size(), 2, "axis of the image");
  ir::Value* image = op.input(0);
  for (const int side : {0, 1}) {
    const int64_t axis = 3 - side;
    ir::Value* before = op.list({border[side]});
    ir::Value* given = op.list({size.empty() ? border[side + 2] : size[1 - side]});
    ir::Value* rest = op.add("Sub", {op.add("Sub", {op.size(image, axis), before}), given});
    ir::Value* parts =
        op.add("Concat", {before, size.empty() ? rest : given, size.empty() ? given : rest}, {{"axis", int64_t{0}}});
    image = op.add_node("Split", {image, parts}, {{"axis", axis}}, 3).output(1);
  }
  op.set_output(0, image);
  return true;
}

bool dynamic_slice(Lowering& op) {
  op.set_output(0, op.add("Slice", {op.input(0), op.input(1), op.input(2), op.input(3)}));
  return true;
}

bool mean_variance_normalization(Lowering& op) {
  if (!op.knows_ranks()) return false;
  ir::Value* x = op.input(0);
  std::vector<int64_t> axes;
  for (int64_t axis = 0; axis < std::min(x->fact.rank(), 4); ++axis) {
    if (axis != 1 || op.attributes.flag("across_channels")) axes.push_back(axis);
  }
  if (op.attributes.flag("normalize_variance", true)) {
    op.set_output(0, op.add("MeanVarianceNormalization", {x}, {{"axes", axes}}));
  } else {
    op.set_output(0, op.add("Sub", {x, op.add("ReduceMean", {x, op.list(Dims(axes))})}));
  }
  return true;
}

bool reshape(Lowering& op) {
  if (!op.attributes.has("shape")) invalid_graph("the required attribute 'shape' is missing. Export the model again.");
  op.set_output(0, op.add("Reshape", {op.input(0), op.list(Dims(op.attributes.integers("shape")))}));
  return true;
}

bool copy_between_devices(Lowering& op) {
  op.set_output(0, op.add("Identity", {op.input(0)}));
  return true;
}

struct Retired {
  const char* type;
  /// Later opsets give the name to an operator that has a kernel.
  int last_opset;
  bool (*spell)(Lowering&);
};

constexpr int kAnyOpset = INT_MAX;
constexpr Retired kRetired[] = {
    {"Affine", kAnyOpset, affine},
    {"Crop", kAnyOpset, crop},
    {"DynamicSlice", kAnyOpset, dynamic_slice},
    {"ImageScaler", kAnyOpset, image_scaler},
    {"MeanVarianceNormalization", 8, mean_variance_normalization},
    {"MemcpyFromHost", kAnyOpset, copy_between_devices},
    {"MemcpyToHost", kAnyOpset, copy_between_devices},
    {"ParametricSoftplus", kAnyOpset, parametric_softplus},
    {"Reshape", 4, reshape},
    {"Scale", kAnyOpset, scale},
    {"ScaledTanh", kAnyOpset, scaled_tanh},
};

const Retired* find_retired(const ir::Node& node) {
  const auto* found = std::ranges::find_if(
      kRetired, [&](const Retired& each) { return node.op.opset <= each.last_opset && node.is(each.type); });
  return found != std::end(kRetired) ? found : nullptr;
}

bool lower_retired(Patch& patch, ir::Node& node) {
  const Retired* retired = find_retired(node);
  return retired != nullptr && lower(patch, node, retired->spell);
}

}  // namespace

bool is_retired(const ir::Node& node) { return find_retired(node) != nullptr; }

void add_retired_lowering_rules(Rules& rules) {
  for (const Retired& each : kRetired) rules.push_back({each.type, lower_retired});
}

}  // namespace ortolan::impl::passes
