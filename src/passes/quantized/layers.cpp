// Brings the three spellings of an 8-bit layer to Linear and Int8Conv: dynamic (MatMulInteger, ConvInteger),
// operator form (QLinearMatMul, QLinearConv), and float operators on dequantized inputs.

#include <algorithm>
#include <cmath>

#include "passes/quantized/query.h"
#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

using namespace ops::layer;
using compute::kBytes;

/// Beyond this depth, a sum might not fit 32 bits.
constexpr int64_t kMostDepth = INT32_MAX / (255 * 255);

ir::Operator int8_linear(bool transposed = false) { return ops::write(ops::Linear{ops::Linear::kInt8, transposed}); }
ir::Operator int8_conv(const ir::Node& conv) { return ops::named(ops::kInt8Conv, conv.op.attributes); }

bool is_constant_matrix(const ir::Value* value) { return value->constant() && value->fact.rank() == 2; }

/// `Cast(MatMulInteger(...)) * scale` and `Cast(ConvInteger(...)) * scale`.
bool fuse_scaled_product(Patch& patch, ir::Value* sums, ir::Value* scale) {
  const ir::Node* cast = made_by(sums, "Cast");
  if (cast == nullptr || !is_float32(sums) || sole_user(sums) == nullptr || sole_user(cast->input(0)) != cast)
    return false;
  ir::Node* conv = made_by(cast->input(0), "ConvInteger");
  ir::Node* product = conv != nullptr ? conv : made_by(cast->input(0), "MatMulInteger");
  if (product == nullptr) return false;
  LayerNode layer(conv != nullptr ? int8_conv(*conv) : int8_linear(), product->inputs(), kIntegerOrder);
  if (conv == nullptr && !is_constant_matrix(layer[Weight])) return false;
  if (layer[XZero] != nullptr && !has_one_element(layer[XZero])) return false;
  if (!varies_along(scale, sums->fact, layer.channel_axis())) return false;
  layer[XScale] = patch.scalar(1);
  layer[WeightScale] = scale;
  if (const ir::Node* factors = made_by(scale, "Mul")) {
    const size_t side = has_one_element(factors->input(0)) ? 0 : 1;
    if (has_one_element(factors->input(side))) {
      layer[XScale] = factors->input(side);
      layer[WeightScale] = factors->input(1 - side);
    }
  }
  return patch.replace(layer.add_to(patch, product));
}

bool fuse_dynamic(Patch& patch, ir::Node& node) {
  return is_float32(node.output()) && (fuse_scaled_product(patch, node.input(0), node.input(1)) ||
                                       fuse_scaled_product(patch, node.input(1), node.input(0)));
}

bool lower_qlinear_conv(Patch& patch, ir::Node& node) {
  return node.output()->fact.is_tensor() &&
         patch.replace(LayerNode(int8_conv(node), node.inputs(), kQLinearOrder).add_to(patch));
}

bool lower_qlinear_matmul(Patch& patch, ir::Node& node) {
  if (!node.output()->fact.is_tensor()) return false;
  const LayerNode layer(int8_linear(), node.inputs(), kQLinearOrder);
  const auto holds_bytes = [](const ir::Value* value) { return kBytes.contains(value->fact.type); };
  return holds_bytes(layer[X]) && holds_bytes(layer[Weight]) && holds_bytes(node.output()) &&
         is_constant_matrix(layer[Weight]) && is_float32(layer[XScale]) && has_one_element(layer[XScale]) &&
         has_one_element(layer[XZero]) && patch.replace(layer.add_to(patch));
}

/// A layer multiplies its scales first, which for huge ones overflows where the graph does not.
bool is_huge(const ir::Value* scale) {
  if (!scale->constant()) return false;
  const Tensor numbers = scale->constant()->read();
  return !std::ranges::all_of(numbers.span<float>(), [](float each) { return std::abs(each) < 1e9F; });
}

/// The first inputs, in `kQLinearOrder`, of a layer in place of a float one whose inputs 0 and 1 are dequantized bytes;
/// else none. `output_axis` is the weight's axis of output channels.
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
  const std::vector<ir::Value*> inputs = inputs_behind(node, 0);
  if (inputs.empty()) return false;
  LayerNode layer(int8_conv(node), inputs, kQLinearOrder);
  layer[Bias] = node.input(2);
  return patch.replace(layer.add_to(patch));
}

bool fuse_dequantized_matmul(Patch& patch, ir::Node& node) {
  const bool transposed = node.attribute<int64_t>("transB", 0) != 0;
  const std::vector<ir::Value*> inputs = inputs_behind(node, transposed ? 0 : 1);
  return !inputs.empty() && node.input(1)->fact.rank() == 2 &&
         replace_product(patch, node, {int8_linear(transposed), inputs, kQLinearOrder});
}

/// `Quantize(Dequantize(a) @ Dequantize(b))`, where both are activations, as in attention.
bool fuse_activation_product(Patch& patch, ir::Node& node) {
  const std::optional<compute::Quantization> result = quantization_of(node);
  ir::Node* product = result ? made_by(node.input(0), "MatMul") : nullptr;
  if (!result || product == nullptr || sole_user(product->output()) != &node) return false;
  LayerNode layer({"QLinearMatMul"}, {});
  for (const auto& [input, scale] : {std::pair(X, XScale), {Weight, WeightScale}}) {
    const ir::Node* dequantize = dequantizer_of(product->input(input));
    const std::optional<compute::Quantization> own =
        dequantize != nullptr ? quantization_of(*dequantize) : std::nullopt;
    if (!own || product->input(input)->fact.rank() < 2 || is_huge(dequantize->input(1))) return false;
    layer[input] = dequantize->input(0);
    set_parameters(patch, layer, scale, *own);
  }
  set_parameters(patch, layer, YScale, *result);
  std::vector<ir::Value*> inputs(kQLinearOrder.size());
  std::ranges::transform(kQLinearOrder, inputs.begin(), [&](Input input) { return layer[input]; });
  return assume_at_most(layer[X]->fact.dim(-1), kMostDepth) &&
         patch.replace(patch.add_in_place_of(*product, layer.op, std::move(inputs)).output());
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
  rules.push_back({"DequantizeLinear", spell_out_bias});
}

}  // namespace ortolan::impl::passes
