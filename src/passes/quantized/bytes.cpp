// Keeps tensors 8-bit: DequantizeLinear sinks through what only moves or picks elements, until a layer takes it in or
// it meets the QuantizeLinear that undoes it.

#include <algorithm>
#include <limits>

#include "passes/quantized/query.h"
#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

/// Replaces `node` by the same on `inputs`, followed by `dequantize` along this axis.
bool dequantize_afterwards(Patch& patch, ir::Node& node, std::vector<ir::Value*> inputs, const ir::Node& dequantize,
                           int64_t axis = 0) {
  ir::Value* moved = patch.add_like(node, std::move(inputs));
  return patch.replace(
      patch.add(ops::with(dequantize.op, {"axis", axis}), {moved, dequantize.input(1), dequantize.input(2)}));
}

std::vector<ir::Value*> inputs_on_bytes(const ir::Node& node) {
  return inputs_with_first(node, node.input(0)->producer()->input(0));
}

/// The DequantizeLinear behind the first input of a node with one known output; or null.
const ir::Node* dequantizer_before(const ir::Node& node) {
  const bool is_plain = node.outputs().size() == 1 && node.output() != nullptr && node.output()->fact.is_tensor();
  return is_plain ? dequantizer_of(node.input(0)) : nullptr;
}

int axis_of(const ir::Node& dequantize) {
  const int rank = dequantize.output()->fact.rank();
  return rank == 1 ? 0 : normalize_axis(dequantize.attribute<int64_t>("axis", 1), rank);
}

bool has_scale_for_each_position(const ir::Node& dequantize) {
  return dequantize.input(1)->constant() && !has_one_element(dequantize.input(1));
}

bool sink_through_mover(Patch& patch, ir::Node& node) {
  const ir::Node* dequantize = dequantizer_before(node);
  return dequantize != nullptr && quantization_of(*dequantize) && sole_user(node.input(0)) == &node &&
         dequantize_afterwards(patch, node, inputs_on_bytes(node), *dequantize);
}

bool sink_through_nearest_resize(Patch& patch, ir::Node& node) {
  return text_of(node, "mode", "nearest") == "nearest" &&
         text_of(node, "coordinate_transformation_mode", "") != "tf_crop_and_resize" && sink_through_mover(patch, node);
}

/// A weight that is transposed for a MatMul.
bool sink_through_constant_transpose(Patch& patch, ir::Node& node) {
  const ir::Node* dequantize = dequantizer_before(node);
  if (dequantize == nullptr || !dequantize->input(0)->constant() || !has_scale_for_each_position(*dequantize))
    return false;
  const Axes order = permutation_of(node);
  return sole_user(dequantize->input(0)) == dequantize && sole_user(node.input(0)) == &node &&
         dequantize_afterwards(patch, node, inputs_on_bytes(node), *dequantize,
                               std::ranges::find(order, axis_of(*dequantize)) - order.begin());
}

/// Only the rows that are read from a table are dequantized, whatever its type.
bool sink_through_gather(Patch& patch, ir::Node& node) {
  const ir::Node* dequantize = dequantizer_before(node);
  if (dequantize == nullptr || !dequantize->input(0)->constant()) return sink_through_mover(patch, node);
  if (has_one_element(dequantize->input(1)))
    return dequantize_afterwards(patch, node, inputs_on_bytes(node), *dequantize);
  const int rank = node.input(0)->fact.rank();
  if (!has_scale_for_each_position(*dequantize) || normalize_axis(node.attribute<int64_t>("axis", 0), rank) != 0)
    return false;
  if (axis_of(*dequantize) > 0) {
    return dequantize_afterwards(patch, node, inputs_on_bytes(node), *dequantize, axis_of(*dequantize) - rank);
  }
  // Each row has its own parameters, which are gathered too, and then each cover one block.
  if (rank != 2 || node.input(0)->fact.dim(1).is(0)) return false;
  const auto gathered = [&](ir::Value* parameter) -> ir::Value* {
    if (parameter == nullptr) return nullptr;
    return patch.add(node.op, {patch.reshape(parameter, {parameter->fact.dim(0), 1}), node.input(1)});
  };
  ir::Operator by_rows =
      ops::with(ops::with(dequantize->op, {"axis", int64_t{-1}}), {"block_size", node.input(0)->fact.dim(1).value()});
  return patch.replace(patch.add(std::move(by_rows), {patch.add_like(node, inputs_on_bytes(node)),
                                                      gathered(dequantize->input(1)), gathered(dequantize->input(2))}));
}

bool sink_through_concat(Patch& patch, ir::Node& node) {
  const ir::Node* first = dequantizer_before(node);
  if (first == nullptr || !quantization_of(*first)) return false;
  std::vector<ir::Value*> inputs;
  for (const ir::Value* input : node.inputs()) {
    const ir::Node* dequantize = dequantizer_of(input);
    if (dequantize == nullptr || quantization_of(*dequantize) != quantization_of(*first)) return false;
    inputs.push_back(dequantize->input(0));
  }
  return dequantize_afterwards(patch, node, std::move(inputs), *first);
}

bool cancel_round_trip(Patch& patch, ir::Node& node) {
  const ir::Node* dequantize = quantization_of(node) ? dequantizer_of(node.input(0)) : nullptr;
  return dequantize != nullptr && quantization_of(*dequantize) == quantization_of(node) &&
         patch.replace(dequantize->input(0));
}

/// The bounds of a Relu or of a Clip, if they are constants.
std::optional<compute::Range> bounds_of(const ir::Node& node) {
  constexpr float kMost = std::numeric_limits<float>::max();
  if (node.is("Relu")) return compute::Range{0, kMost};
  if (!node.is("Clip")) return std::nullopt;
  const std::optional<double> low = node.input(1) != nullptr ? scalar_of(node.input(1)) : node.attribute("min", -kMost);
  const std::optional<double> high = node.input(2) != nullptr ? scalar_of(node.input(2)) : node.attribute("max", kMost);
  if (!low || !high || !(*low <= *high)) return std::nullopt;
  return compute::Range{static_cast<float>(*low), static_cast<float>(*high)};
}

/// Quantizing saturates, which may do all that a Relu or a Clip before it does.
bool drop_clipping(Patch& patch, ir::Node& node) {
  const std::optional<compute::Quantization> quantization = quantization_of(node);
  const ir::Node* clip = quantization ? node.input(0)->producer() : nullptr;
  const std::optional<compute::Range> bounds = clip != nullptr ? bounds_of(*clip) : std::nullopt;
  if (!quantization || !bounds) return false;
  const auto saturates = [&](float bound, int32_t end) {
    uint8_t byte = 0;
    compute::quantize(&bound, 1, *quantization, &byte);
    return byte == static_cast<uint8_t>(end);
  };
  return saturates(bounds->low, quantization->lowest()) && saturates(bounds->high, quantization->highest()) &&
         patch.replace(patch.add_like(node, {clip->input(0), node.input(1), node.input(2)}));
}

}  // namespace

void add_quantized_tensor_rules(Rules& rules) {
  rules.push_back({Permutes, sink_through_mover});
  for (const char* type : {"MaxPool", "Slice"}) rules.push_back({type, sink_through_mover});
  rules.push_back({"Resize", sink_through_nearest_resize});
  rules.push_back({"Transpose", sink_through_constant_transpose});
  rules.push_back({"Gather", sink_through_gather});
  rules.push_back({"Concat", sink_through_concat});
  rules.push_back({"QuantizeLinear", cancel_round_trip});
  rules.push_back({"QuantizeLinear", drop_clipping});
}

}  // namespace ortolan::impl::passes
