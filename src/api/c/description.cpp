#include "api/c/description.h"

namespace ortolan::api::c {

static_assert(static_cast<int>(Type::Kind::Optional) == ORTOLAN_OPTIONAL, "the two lists of kinds are in one order");

Description::Description(const Session& session) : warnings_(session.warnings()) {
  const Metadata& metadata = session.metadata();
  std::vector<const char*>& keys = text_lists_.emplace_back();
  std::vector<const char*>& values = text_lists_.emplace_back();
  for (const auto& [key, value] : metadata.properties) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
  std::vector<const char*>& warnings = text_lists_.emplace_back();
  for (const std::string& warning : warnings_) warnings.push_back(warning.c_str());

  model_ = {.input_count = session.inputs().size(),
            .inputs = add(session.inputs()),
            .output_count = session.outputs().size(),
            .outputs = add(session.outputs()),
            .producer_name = metadata.producer_name.c_str(),
            .graph_name = metadata.graph_name.c_str(),
            .domain = metadata.domain.c_str(),
            .description = metadata.description.c_str(),
            .graph_description = metadata.graph_description.c_str(),
            .version = metadata.version,
            .property_count = keys.size(),
            .property_keys = keys.data(),
            .property_values = values.data(),
            .warning_count = warnings.size(),
            .warnings = warnings.data()};
}

const OrtolanType* Description::add(const Type& type) {
  OrtolanType& result = types_.emplace_back(OrtolanType{
      static_cast<OrtolanKind>(type.kind), static_cast<OrtolanElementType>(type.element), type.name.c_str(), -1});
  if (type.item) result.item = add(*type.item);
  if (!type.shape) return &result;
  std::vector<int64_t>& shape = shapes_.emplace_back();
  std::vector<const char*>& names = text_lists_.emplace_back();
  for (const Dimension& dimension : *type.shape) {
    shape.push_back(dimension.size.value_or(-1));
    names.push_back(dimension.name.c_str());
  }
  result.rank = std::ssize(shape);
  result.shape = shape.data();
  result.axis_names = names.data();
  return &result;
}

const OrtolanPort* const* Description::add(const std::vector<Port>& ports) {
  std::vector<const OrtolanPort*>& list = port_lists_.emplace_back();
  for (const Port& port : ports) {
    list.push_back(&ports_.emplace_back(OrtolanPort{port.name.c_str(), add(port.type), port.has_default ? 1 : 0}));
  }
  return list.data();
}

}  // namespace ortolan::api::c
