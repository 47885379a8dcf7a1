#include "onnx/idle_attributes.h"

namespace ortolan::impl::onnx {
namespace {

/// ONNX Runtime lets these have any attribute, and its tools have written misspelt ones.
bool takes_any_attribute(const ir::Operator& op) {
  return op.type == "LayerNormalization" || op.type == "SimplifiedLayerNormalization";
}

/// Moments are never found in less than float32, so the attribute only gives the type of the outputs that return them.
bool names_no_float_type(const ir::Attribute& stash_type) {
  const auto* code = std::get_if<int64_t>(&stash_type.value());
  return code != nullptr && !kFloats.contains(element_type_from_code(*code).value_or(ElementType::Undefined));
}

/// The `auto_pad` of a pool overrides its `pads`. A convolution may not have both.
bool is_pool_with_auto_pad(const ir::Operator& op) {
  const auto* mode = std::get_if<std::string>(ir::find_attribute(op.attributes, "auto_pad"));
  return op.type.ends_with("Pool") && mode != nullptr && !mode->empty() && *mode != "NOTSET";
}

}  // namespace

void remove_idle_attributes(ir::Operator& op) {
  if (op.domain != kOnnxDomain && op.domain != kMlDomain && op.domain != kMicrosoftDomain) return;
  const bool ignores_pads = is_pool_with_auto_pad(op);
  std::erase_if(op.attributes, [&](const ir::Attribute& attribute) {
    const std::string& name = attribute.name();
    // ONNX leaves names with two underscores to tools. Before opset 6, consumed_inputs was a hint about memory.
    if (name.starts_with("__") || name == "consumed_inputs") return true;
    if (name == "stash_type") return op.type.ends_with("Normalization") && names_no_float_type(attribute);
    if (takes_any_attribute(op)) return name != "axis" && name != "epsilon";
    return name == "pads" && ignores_pads;
  });
}

}  // namespace ortolan::impl::onnx
