#include "ir/declared_type.h"

#include "base/format.h"

namespace ortolan::impl::ir {

std::string to_string(const DeclaredType& type) {
  using enum DeclaredType::Kind;
  switch (type.kind) {
    case Tensor: return format("tensor({})", type.element);
    case Sequence: return format("seq({})", *type.item);
    case Map: return format("map({},{})", type.element, *type.item);
    case Optional: return format("optional({})", *type.item);
    default: return "unspecified";
  }
}

std::string to_string(const std::vector<DeclaredDim>& dims) {
  std::vector<std::string> sizes;
  for (const DeclaredDim& dim : dims) {
    sizes.push_back(dim.size ? std::to_string(*dim.size) : dim.name);
    if (sizes.back().empty()) sizes.back() = "?";
  }
  return "[" + join(sizes) + "]";
}

}  // namespace ortolan::impl::ir
