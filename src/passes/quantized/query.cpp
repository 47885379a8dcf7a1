#include "passes/quantized/query.h"

#include "compute/convert/convert.h"
#include "passes/query.h"

namespace ortolan::impl::passes {

ir::Node* dequantizer_of(const ir::Value* value) {
  ir::Node* node = made_by(value, "DequantizeLinear");
  return node != nullptr && value->fact.is_tensor() && node->attribute<int64_t>("block_size", 0) == 0 ? node : nullptr;
}

std::optional<compute::Quantization> quantization_of(const ir::Node& node) {
  const bool quantizes = node.is("QuantizeLinear");
  if (!(quantizes || node.is("DequantizeLinear")) || !node.output()->fact.is_tensor()) return std::nullopt;
  const ir::Value* reals = quantizes ? node.input(0) : node.output();
  const ElementType type = (quantizes ? node.output() : node.input(0))->fact.type;
  const bool is_single = node.attribute<int64_t>("precision", 0) <= static_cast<int64_t>(ElementType::Float32);
  if (!is_float32(reals) || !is_float32(node.input(1)) || !is_single || !compute::kBytes.contains(type))
    return std::nullopt;
  const std::optional<double> scale = scalar_of(node.input(1));
  const std::optional<double> zero_point = node.input(2) != nullptr ? scalar_of(node.input(2)) : 0;
  if (!scale || !zero_point || !(*scale > 1e-15 && *scale < 1e15)) return std::nullopt;
  return compute::Quantization{type, static_cast<float>(*scale), static_cast<int32_t>(*zero_point)};
}

void set_parameters(const Patch& patch, LayerNode& layer, ops::layer::Input scale, const compute::Quantization& to) {
  layer.inputs[scale] = patch.scalar(to.scale);
  layer.inputs[scale + 1] = patch.constant(compute::converted(Tensor::scalar(to.zero_point), to.type, single_thread()));
}

}  // namespace ortolan::impl::passes
