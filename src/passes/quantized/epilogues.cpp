// An 8-bit layer takes in the QuantizeLinear after it, and then a quantized residual.

#include "passes/quantized/query.h"
#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

using namespace ops::layer;

std::optional<compute::Quantization> output_quantization(const LayerNode& layer) {
  const std::optional<double> scale = scalar_of(layer[YScale]);
  const std::optional<double> zero_point = scalar_of(layer[YZero]);
  if (!scale || !zero_point || layer[Residual] != nullptr) return std::nullopt;
  return compute::Quantization{layer[YZero]->fact.type, static_cast<float>(*scale), static_cast<int32_t>(*zero_point)};
}

bool absorb_quantization(Patch& patch, ir::Node& node) {
  const std::optional<compute::Quantization> quantization = quantization_of(node);
  ir::Node* old = layer_behind(node.input(0), node, patch.compilation());
  if (!quantization || old == nullptr) return false;
  LayerNode layer(*old);
  if (layer[XScale] == nullptr) return false;
  set_parameters(patch, layer, YScale, *quantization);
  return patch.replace(layer.add_to(patch, old));
}

/// `Quantize(Dequantize(layer) + Dequantize(residual))`.
bool absorb_residual(Patch& patch, ir::Node& node) {
  const std::optional<compute::Quantization> sum = quantization_of(node);
  const ir::Node* add = made_by(node.input(0), "Add");
  if (!sum || add == nullptr || sole_user(add->output()) != &node) return false;
  if (!known_equal(add->input(0)->fact.dims, add->input(1)->fact.dims)) return false;
  for (const size_t side : {0, 1}) {
    const ir::Node* own = dequantizer_of(add->input(side));
    const ir::Node* other = dequantizer_of(add->input(1 - side));
    if (own == nullptr || other == nullptr || own == other || sole_user(own->output()) != add) continue;
    ir::Node* old = layer_behind(own->input(0), *own, patch.compilation());
    const std::optional<compute::Quantization> residual = quantization_of(*other);
    if (old == nullptr || !residual || !quantization_of(*own)) continue;
    LayerNode layer(*old);
    if (quantization_of(*own) != output_quantization(layer)) continue;
    set_parameters(patch, layer, SumScale, *sum);
    set_parameters(patch, layer, ResidualScale, *residual);
    layer[Residual] = other->input(0);
    return patch.replace(layer.add_to(patch, old));
  }
  return false;
}

}  // namespace

void add_int8_epilogue_rules(Rules& rules) {
  rules.push_back({"QuantizeLinear", absorb_quantization});
  rules.push_back({"QuantizeLinear", absorb_residual});
}

}  // namespace ortolan::impl::passes
