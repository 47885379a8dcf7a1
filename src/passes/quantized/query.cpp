#include "passes/quantized/query.h"

#include "compute/convert/convert.h"
#include "passes/query.h"

namespace ortolan::impl::passes {
namespace {

bool is_quantize(const ir::Node& node) {
  return node.is("QuantizeLinear") || node.is("QuantizeLinear", kMicrosoftDomain);
}

bool is_dequantize(const ir::Node& node) {
  return node.is("DequantizeLinear") || node.is("DequantizeLinear", kMicrosoftDomain);
}

}  // namespace

ir::Node* dequantizer_of(const ir::Value* value) {
  ir::Node* node = value != nullptr && value->fact.is_tensor() ? value->producer() : nullptr;
  return node != nullptr && is_dequantize(*node) && node->attribute<int64_t>("block_size", 0) == 0 ? node : nullptr;
}

bool has_one_element(const ir::Value* value) { return value->fact.is_tensor() && value->fact.size().is(1); }

std::optional<compute::Quantization> quantization_of(const ir::Node& node) {
  if (!(is_quantize(node) || is_dequantize(node)) || !node.output()->fact.is_tensor()) return std::nullopt;
  const ir::Value* reals = is_quantize(node) ? node.input(0) : node.output();
  const ElementType type = (is_quantize(node) ? node.output() : node.input(0))->fact.type;
  const bool is_single = node.attribute<int64_t>("precision", 0) <= static_cast<int64_t>(ElementType::Float32);
  if (!is_float32(reals) || !is_float32(node.input(1)) || !is_single || !compute::kBytes.contains(type))
    return std::nullopt;
  const std::optional<double> scale = scalar_of(node.input(1));
  const std::optional<double> zero_point = node.input(2) != nullptr ? scalar_of(node.input(2)) : 0;
  if (!scale || !zero_point || !(*scale > 1e-15 && *scale < 1e15)) return std::nullopt;
  return compute::Quantization{type, static_cast<float>(*scale), static_cast<int32_t>(*zero_point)};
}

ir::Node* int8_layer_behind(const ir::Value* value, const ir::Node& user) {
  for (const char* type : {"Int8Linear", "Int8Conv", "ChannelsLastInt8Conv"}) {
    ir::Node* layer = made_by(value, type, kFusedDomain);
    if (layer != nullptr && value->fact.is_tensor() && sole_user(value) == &user) return layer;
  }
  return nullptr;
}

void set_parameters(const Patch& patch, std::vector<ir::Value*>& inputs, size_t scale,
                    const compute::Quantization& to) {
  if (inputs.size() < scale + 2) inputs.resize(scale + 2);
  inputs[scale] = patch.scalar(to.scale);
  inputs[scale + 1] = patch.constant(compute::converted(Tensor::scalar(to.zero_point), to.type, single_thread()));
}

}  // namespace ortolan::impl::passes
