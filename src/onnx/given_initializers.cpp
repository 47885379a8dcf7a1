#include "onnx/given_initializers.h"

#include <algorithm>

#include "base/error.h"

namespace ortolan::impl::onnx {
namespace {

void check_fit(const NamedConstant& own, const Constant& given) {
  if (own.type_code == static_cast<int64_t>(given.type()) && std::ranges::equal(own.dims, given.shape())) return;
  invalid_argument("the options give {}{} for the initializer '{}', which is {}[{}]. Give that type and shape.",
                   given.type(), given.shape(), own.name,
                   element_type_from_code(own.type_code).value_or(ElementType::Undefined), join(own.dims));
}

}  // namespace

std::vector<std::string> replace_initializers(GraphProto& graph, const Origin& origin) {
  auto unused = origin.initializers;
  for (NamedConstant& own : graph.initializers) {
    const auto given = origin.initializers.find(own.name);
    if (given == origin.initializers.end()) continue;
    check_fit(own, *given->second);
    own.constant = given->second;
    own.fault = nullptr;
    unused.erase(own.name);
  }
  std::vector<std::string> names;
  names.reserve(unused.size());
  for (const auto& [name, constant] : unused) names.push_back(name);
  return names;
}

}  // namespace ortolan::impl::onnx
