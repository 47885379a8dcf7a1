// Brings the three spellings of an 8-bit layer to Int8Linear and Int8Conv: dynamic (MatMulInteger, ConvInteger),
// operator form (QLinearMatMul, QLinearConv), and float operators on dequantized inputs.

#include <algorithm>
#include <cmath>

#include "ops/layers.h"
#include "passes/quantized/query.h"
#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

using namespace ops::int8_input;
using compute::kBytes;

/// Beyond this depth, a sum might not fit 32 bits.
constexpr int64_t kMostDepth = INT32_MAX / (255 * 255);

bool is_absent_or_single(const ir::Value* value) { return value == nullptr || has_one_element(value); }

/// Whether `value` broadcasts to `result` and varies along no axis but this one, which counts from the end.
bool varies_along(const ir::Value* value, const Fact& result, int axis) {
  if (!value->fact.is_tensor() || value->fact.rank() > result.rank()) return false;
  return has_one_element(value) || (value->fact.rank() >= -axis && known_equal(value->fact.size(), result.dim(axis)) &&
                                    known_equal(value->fact.dim(axis), result.dim(axis)));
}

int channel_axis(const ir::Node& layer) {
  return layer.is("ConvInteger") || layer.is(ops::kInt8Conv) ? 1 - layer.output()->fact.rank() : -1;
}

bool is_constant_matrix(const ir::Value* value) { return value->constant() && value->fact.rank() == 2; }

/// `Cast(MatMulInteger(...)) * scale` and `Cast(ConvInteger(...)) * scale`.
bool fuse_scaled_product(Patch& patch, ir::Value* sums, ir::Value* scale) {
  const ir::Node* cast = made_by(sums, "Cast");
  if (cast == nullptr || !is_float32(sums) || sole_user(sums) == nullptr || sole_user(cast->input(0)) != cast)
    return false;
  ir::Node* product = made_by(cast->input(0), "MatMulInteger");
  if (product != nullptr && !is_constant_matrix(product->input(1))) return false;
  if (product == nullptr) product = made_by(cast->input(0), "ConvInteger");
  if (product == nullptr || !is_absent_or_single(product->input(2))) return false;
  if (!varies_along(scale, sums->fact, channel_axis(*product))) return false;

  ir::Value* x_scale = nullptr;
  if (const ir::Node* factors = made_by(scale, "Mul")) {
    const size_t side = has_one_element(factors->input(0)) ? 0 : 1;
    if (has_one_element(factors->input(side))) {
      x_scale = factors->input(side);
      scale = factors->input(1 - side);
    }
  }
  ir::Operator layer =
      ops::named(product->is("ConvInteger") ? ops::kInt8Conv : ops::kInt8Linear, product->op.attributes);
  return patch.replace(patch
                           .add_in_place_of(*product, std::move(layer),
                                            {product->input(0), x_scale != nullptr ? x_scale : patch.scalar(1),
                                             product->input(2), product->input(1), scale, product->input(3)})
                           .output());
}

bool fuse_dynamic(Patch& patch, ir::Node& node) {
  return is_float32(node.output()) && (fuse_scaled_product(patch, node.input(0), node.input(1)) ||
                                       fuse_scaled_product(patch, node.input(1), node.input(0)));
}

bool lower_qlinear_conv(Patch& patch, ir::Node& node) {
  return node.output()->fact.is_tensor() &&
         patch.replace(patch.add(ops::named(ops::kInt8Conv, node.op.attributes), node.inputs()));
}

bool lower_qlinear_matmul(Patch& patch, ir::Node& node) {
  if (!node.output()->fact.is_tensor()) return false;
  const auto holds_bytes = [](const ir::Value* value) { return kBytes.contains(value->fact.type); };
  return holds_bytes(node.input(kX)) && holds_bytes(node.input(kWeight)) && holds_bytes(node.output()) &&
         is_constant_matrix(node.input(kWeight)) && is_float32(node.input(kXScale)) &&
         has_one_element(node.input(kXScale)) && has_one_element(node.input(kXZero)) &&
         patch.replace(patch.add(ops::named(ops::kInt8Linear), node.inputs()));
}

/// A layer multiplies its scales first, which for huge ones overflows where the graph does not.
bool is_huge(const ir::Value* scale) {
  if (!scale->constant()) return false;
  const Tensor numbers = scale->constant()->read();
  return !std::ranges::all_of(numbers.span<float>(), [](float each) { return std::abs(each) < 1e9F; });
}

/// The first inputs of a layer in place of a float one whose inputs 0 and 1 are dequantized bytes; else none.
/// `output_axis` is the weight's axis of output channels.
std::vector<ir::Value*> inputs_behind(const ir::Node& node, int output_axis) {
  const ir::Node* x = dequantizer_of(node.input(0));
  const ir::Node* weight = dequantizer_of(node.input(1));
  if (x == nullptr || weight == nullptr || !is_float32(node.output())) return {};
  for (const ir::Node* side : {x, weight}) {
    if (!kBytes.contains(side->input(0)->fact.type) || !is_float32(side->input(1)) || is_huge(side->input(1)))
      return {};
  }
  const ConstantPtr& stored = weight->input(0)->constant();
  if (!stored || stored->shape().size() < 2 || stored->size() == 0 || !has_one_element(x->input(1))) return {};
  if (stored->size() / stored->shape()[output_axis] > kMostDepth) return {};
  const auto axis = weight->attribute<int64_t>("axis", 1);
  const bool by_output =
      weight->input(1)->constant() && (axis == output_axis || axis == output_axis - stored->shape().size());
  if (!has_one_element(weight->input(1)) && !by_output) return {};
  return {x->input(0), x->input(1), x->input(2), weight->input(0), weight->input(1), weight->input(2)};
}

bool fuse_dequantized_conv(Patch& patch, ir::Node& node) {
  std::vector<ir::Value*> inputs = inputs_behind(node, 0);
  if (inputs.empty()) return false;
  inputs.resize(kBias);
  inputs.push_back(node.input(2));
  return patch.replace(patch.add(ops::named(ops::kInt8Conv, node.op.attributes), std::move(inputs)));
}

bool fuse_dequantized_matmul(Patch& patch, ir::Node& node) {
  const auto transposed = static_cast<int>(node.attribute<int64_t>("transB", 0) != 0);
  std::vector<ir::Value*> inputs = inputs_behind(node, 1 - transposed);
  if (inputs.empty() || !is_constant_matrix(inputs[kWeight]) || node.attribute<int64_t>("transA", 0) != 0) return false;
  ir::Value* addend = node.input(2);
  if (node.attribute("alpha", 1.0F) != 1 || (addend != nullptr && node.attribute("beta", 1.0F) != 1)) return false;
  if (addend != nullptr && !broadcasts_to(addend->fact.dims, node.output()->fact.dims)) return false;
  ir::Value* product =
      patch.add(ops::named(ops::kInt8Linear, {{"transposed", int64_t{transposed}}}), std::move(inputs));
  return patch.replace(addend != nullptr ? patch.add({"Add"}, {product, addend}) : product);
}

/// `Quantize(Dequantize(a) @ Dequantize(b))`, where both are activations, as in attention.
bool fuse_activation_product(Patch& patch, ir::Node& node) {
  const std::optional<compute::Quantization> result = quantization_of(node);
  ir::Node* product = result ? made_by(node.input(0), "MatMul") : nullptr;
  if (!result || product == nullptr || sole_user(product->output()) != &node) return false;
  std::vector<ir::Value*> inputs;
  for (const ir::Value* factor : product->inputs()) {
    const ir::Node* dequantize = dequantizer_of(factor);
    const std::optional<compute::Quantization> own =
        dequantize != nullptr ? quantization_of(*dequantize) : std::nullopt;
    if (!own || factor->fact.rank() < 2 || is_huge(dequantize->input(1))) return false;
    inputs.push_back(dequantize->input(0));
    set_parameters(patch, inputs, inputs.size(), *own);
  }
  set_parameters(patch, inputs, kYScale, *result);
  return assume_at_most(inputs[kX]->fact.dim(-1), kMostDepth) &&
         patch.replace(patch.add_in_place_of(*product, {"QLinearMatMul"}, std::move(inputs)).output());
}

bool absorb_bias(Patch& patch, ir::Node& node) {
  if (!is_float32(node.output())) return false;
  for (const size_t side : {0, 1}) {
    ir::Node* layer = int8_layer_behind(node.input(side), node);
    ir::Value* bias = node.input(1 - side);
    if (layer == nullptr || layer->input(kBias) != nullptr || !bias->constant()) continue;
    const Dim channels = layer->output()->fact.dim(channel_axis(*layer));
    if (!varies_along(bias, layer->output()->fact, channel_axis(*layer)) || !known_equal(bias->fact.size(), channels))
      continue;
    std::vector<ir::Value*> inputs = layer->inputs();
    inputs.resize(kBias);
    inputs.push_back(patch.reshape(bias, {channels}));
    return patch.replace(patch.add_like(*layer, std::move(inputs)));
  }
  return false;
}

/// Folding leaves quantized weights alone, but a bias is no larger as floats.
bool spell_out_bias(Patch& patch, ir::Node& node) {
  if (dequantizer_of(node.output()) == nullptr || !is_float32(node.output()) || !is_float32(node.input(1)))
    return false;
  ir::Value* bias = node.input(0);
  if (!bias->constant() || bias->fact.type != ElementType::Int32 || bias->fact.rank() != 1) return false;
  if (node.input(2) != nullptr && !is_filled_with(node.input(2), 0)) return false;
  ir::Value* numbers = patch.cast(bias, ElementType::Float32);
  return patch.replace(patch.add({"Mul"}, {numbers, node.input(1)}));
}

}  // namespace

void add_int8_layer_rules(Rules& rules) {
  rules.push_back({"Mul", fuse_dynamic});
  rules.push_back({"QLinearConv", lower_qlinear_conv});
  rules.push_back({"QLinearMatMul", lower_qlinear_matmul});
  rules.push_back({"Conv", fuse_dequantized_conv});
  for (const char* type : {"MatMul", "Gemm"}) rules.push_back({type, fuse_dequantized_matmul});
  rules.push_back({"QuantizeLinear", fuse_activation_product});
  rules.push_back({"Add", absorb_bias});
  rules.push_back({"DequantizeLinear", spell_out_bias});
}

}  // namespace ortolan::impl::passes
