#include "onnx/constant_node.h"

#include <utility>

namespace ortolan::impl::onnx {
namespace {

template <class T>
ConstantPtr from_scalar(const ir::AttributeValue& value) {
  const T* item = std::get_if<T>(&value);
  return item != nullptr ? std::make_shared<const Constant>(Tensor::scalar(*item)) : nullptr;
}

template <class T>
ConstantPtr from_list(const ir::AttributeValue& value) {
  const auto* items = std::get_if<std::vector<T>>(&value);
  return items != nullptr ? std::make_shared<const Constant>(Tensor::of({std::ssize(*items)}, *items)) : nullptr;
}

ConstantPtr from_form(const std::string& form, const ir::AttributeValue& value) {
  if (form == "value_float") return from_scalar<float>(value);
  if (form == "value_floats") return from_list<float>(value);
  if (form == "value_int") return from_scalar<int64_t>(value);
  if (form == "value_ints") return from_list<int64_t>(value);
  if (form == "value_string") return from_scalar<std::string>(value);
  if (form == "value_strings") return from_list<std::string>(value);
  const auto* tensor = std::get_if<ConstantPtr>(&value);
  return tensor != nullptr && (form == "value" || form == "sparse_value") ? *tensor : nullptr;
}

}  // namespace

ConstantPtr constant_node_value(const ir::Attributes& attributes) {
  ConstantPtr found;
  for (const ir::Attribute& attribute : attributes) {
    ConstantPtr constant = from_form(attribute.name(), attribute.value());
    if (constant && found) return nullptr;
    if (constant) found = std::move(constant);
  }
  return found;
}

}  // namespace ortolan::impl::onnx
