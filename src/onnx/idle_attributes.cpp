#include "onnx/idle_attributes.h"

namespace ortolan::impl::onnx {
namespace {

/// ONNX Runtime lets these have any attribute, and its tools have written misspelt ones.
bool takes_any_attribute(const ir::Operator& op) {
  return op.type == "LayerNormalization" || op.type == "SimplifiedLayerNormalization";
}

bool names_no_float_type(const ir::Attribute& attribute) {
  const auto* code = std::get_if<int64_t>(&attribute.value());
  return code != nullptr && !kFloats.contains(element_type_from_code(*code).value_or(ElementType::Undefined));
}

bool is_empty_text(const ir::Attribute& attribute) {
  const auto* text = std::get_if<std::string>(&attribute.value());
  return text != nullptr && text->empty();
}

/// Whether the attribute is a text other than its default.
bool is_set(const ir::Operator& op, std::string_view name, std::string_view fallback) {
  const auto* text = std::get_if<std::string>(ir::find_attribute(op.attributes, name));
  return text != nullptr && !text->empty() && *text != fallback;
}

}  // namespace

void remove_idle_attributes(ir::Operator& op) {
  if (op.domain != kOnnxDomain && op.domain != kMlDomain && op.domain != kMicrosoftDomain) return;
  // The `auto_pad` of a pool overrides its `pads`. A convolution may not have both.
  const bool pads_itself = op.type.ends_with("Pool") && is_set(op, "auto_pad", "NOTSET");
  const bool interpolates = op.type == "Resize" && is_set(op, "mode", "nearest");
  std::erase_if(op.attributes, [&](const ir::Attribute& attribute) {
    const std::string& name = attribute.name();
    // ONNX leaves names with two underscores to tools. Before opset 6, consumed_inputs was a hint about memory.
    if (name.starts_with("__") || name == "consumed_inputs") return true;
    // These ask for a float type to compute in. Any other asks for nothing.
    if (name == "stash_type" || name == "softmax_precision") return names_no_float_type(attribute);
    if (takes_any_attribute(op)) return name != "axis" && name != "epsilon";
    if (name == "reduction") return op.type.starts_with("Scatter") && is_empty_text(attribute);
    return (name == "pads" && pads_itself) || (name == "nearest_mode" && interpolates);
  });
}

}  // namespace ortolan::impl::onnx
