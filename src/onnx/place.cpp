#include "onnx/place.h"

#include "base/error.h"
#include "onnx/load_limits.h"

namespace ortolan::impl::onnx {

std::string name_at(const Place& place, const NodeProto& node) {
  if (place.call == nullptr) return std::string(node.name);
  return format("{}/{}", place.call->path, node.name.empty() ? node.type : node.name);
}

std::optional<Argument> resolve(const AttributeProto& attribute, const Place& place) {
  if (attribute.reference.empty()) return Argument{&attribute, place};
  if (place.call == nullptr) {
    invalid_graph("attribute '{}' refers to '{}' outside a function. Give it a value.", attribute.name,
                  attribute.reference);
  }
  const auto found = place.call->arguments.find(attribute.reference);
  return found != place.call->arguments.end() ? std::optional(found->second) : std::nullopt;
}

ir::Attributes attributes_of(const NodeProto& node, const Place& place) {
  ir::Attributes attributes;
  for (const AttributeProto& attribute : node.attributes) {
    const std::optional<Argument> argument = resolve(attribute, place);
    if (argument && argument->attribute->fault) std::rethrow_exception(argument->attribute->fault);
    if (!argument || !argument->attribute->value) continue;
    const ir::Attribute& given = *argument->attribute->value;
    attributes.push_back(given.name() == attribute.name ? given
                                                        : ir::Attribute(std::string(attribute.name), given.value()));
  }
  return attributes;
}

size_t parts_of(const NodeProto& node, const Place& place) {
  size_t bytes = name_at(place, node).size() + node.type.size() + node.domain.size();
  for (const std::string_view name : node.inputs) bytes += name.size();
  for (const std::string_view name : node.outputs) bytes += name.size();
  for (const AttributeProto& attribute : node.attributes) {
    if (const auto argument = resolve(attribute, place)) bytes += argument->attribute->plain_bytes;
  }
  return 1 + node.inputs.size() + node.outputs.size() + node.attributes.size() + bytes / kBytesPerPart;
}

}  // namespace ortolan::impl::onnx
