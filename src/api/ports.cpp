#include "api/ports.h"

namespace ortolan::api {
namespace {

Type type_of(const impl::ir::DeclaredType& declared) {
  Type type{.kind = static_cast<Type::Kind>(declared.kind), .name = to_string(declared), .element = declared.element};
  if (declared.dims) {
    type.shape.emplace();
    for (const impl::ir::DeclaredDim& dim : *declared.dims) type.shape->push_back({dim.size, dim.name});
  }
  if (declared.item) type.item = std::make_shared<const Type>(type_of(*declared.item));
  return type;
}

}  // namespace

std::vector<Port> publish(const std::vector<impl::ir::Port>& ports) {
  std::vector<Port> result;
  result.reserve(ports.size());
  for (const impl::ir::Port& port : ports) {
    result.push_back({port.name, type_of(port.type), port.default_value != nullptr});
  }
  return result;
}

}  // namespace ortolan::api
