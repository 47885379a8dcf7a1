// The numbers of the fields are those of onnx.proto.

#include "built_model.h"

#include "element_code.h"

namespace ortolan::library {
namespace {

constexpr int64_t kIrVersion = 10;

std::string varint(uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

std::string field(int tag, int64_t number) { return varint(tag << 3) + varint(number); }
std::string field(int tag, const std::string& bytes) { return varint(tag << 3 | 2) + varint(bytes.size()) + bytes; }
std::string field(int tag, float number) {
  return varint(tag << 3 | 5) + std::string(reinterpret_cast<const char*>(&number), sizeof number);
}

template <class Item>
std::string field(int tag, const std::vector<Item>& items) {
  std::string bytes;
  for (const Item& item : items) bytes += field(tag, item);
  return bytes;
}

std::string tensor_type(const OrtTensorTypeAndShapeInfo& tensor) {
  std::vector<std::string> axes;
  for (size_t i = 0; i < tensor.sizes.size(); ++i) {
    const bool is_named = i < tensor.names.size() && !tensor.names[i].empty();
    axes.push_back(tensor.sizes[i] >= 0 ? field(1, tensor.sizes[i]) : is_named ? field(2, tensor.names[i]) : "");
  }
  // As in ONNX Runtime, a type without axes has any rank.
  return field(1, int64_t{tensor.element}) + (axes.empty() ? "" : field(2, field(1, axes)));
}

std::string type_proto(const OrtTypeInfo& type) {
  if (const auto* tensor = std::get_if<OrtTensorTypeAndShapeInfo>(&type.of)) return field(1, tensor_type(*tensor));
  if (const auto* list = std::get_if<OrtSequenceTypeInfo>(&type.of)) return field(4, field(1, type_proto(*list->item)));
  if (const auto* map = std::get_if<OrtMapTypeInfo>(&type.of)) {
    return field(5, field(1, int64_t{map->key}) + field(2, type_proto(*map->item)));
  }
  const auto* optional = std::get_if<OrtOptionalTypeInfo>(&type.of);
  return optional != nullptr ? field(9, field(1, type_proto(*optional->item))) : "";
}

std::string attribute_proto(const Attribute& attribute) {
  // For each alternative of the value: its field, and its AttributeType.
  constexpr std::pair<int, int64_t> kForms[] = {{3, 2}, {2, 1}, {4, 3}, {}, {8, 7}, {7, 6}, {9, 8}};
  const std::pair form = kForms[attribute.value.index()];
  const auto write = [&]<class T>(const T& value) {
    if constexpr (std::is_same_v<T, Value>) {
      return std::string();
    } else {
      return field(form.first, value);
    }
  };
  return field(1, attribute.name) + std::visit(write, attribute.value) + field(20, form.second);
}

std::string node_proto(const OrtNode& node) {
  std::string bytes = field(1, node.inputs) + field(2, node.outputs) + field(3, node.name) + field(4, node.type);
  for (const Attribute& attribute : node.attributes) bytes += field(5, attribute_proto(attribute));
  return bytes + field(7, node.domain);
}

std::string tensor_proto(const std::string& name, const Value& tensor) {
  return field(1, std::vector(tensor.shape().begin(), tensor.shape().end())) +
         field(2, int64_t{hosts::code_of(tensor.type())}) + field(8, name);
}

std::string value_info_proto(const OrtValueInfo& value) {
  return field(1, value.name) + field(2, type_proto(value.type));
}

}  // namespace

std::string serialize(const OrtModel& model) {
  std::string graph;
  for (const auto& node : model.graph->nodes) graph += field(1, node_proto(*node));
  for (const auto& [name, value] : model.graph->initializers) graph += field(5, tensor_proto(name, value->held));
  for (const auto& input : model.graph->inputs) graph += field(11, value_info_proto(*input));
  for (const auto& output : model.graph->outputs) graph += field(12, value_info_proto(*output));
  std::string bytes = field(1, kIrVersion) + field(7, graph + field(2, std::string("graph")));
  for (const auto& [domain, version] : model.opsets) bytes += field(8, field(1, domain) + field(2, int64_t{version}));
  return bytes;
}

}  // namespace ortolan::library
