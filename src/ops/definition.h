#pragma once

#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "ir/graph.h"
#include "provider/node_info.h"

// An internal operator is one that passes write and models cannot. Its definition is all that its kernel and the
// passes share. One without attributes is just a name. Any other is a struct like `AddNorm`, with
//
//     kName          its name;
//     Input          the positions of its inputs;
//     each(visit)    which calls `visit(name, member)` for each attribute. One that is zero or empty is not stored.
namespace ortolan::impl::ops {

constexpr OperatorName internal(const char* type) { return {type, kFusedDomain}; }

inline ir::Operator named(OperatorName name, ir::Attributes attributes = {}) {
  return {std::string(name.type), std::move(attributes), std::string(name.domain)};
}

inline ir::Operator without(ir::Operator op, std::string_view name) {
  std::erase_if(op.attributes, [&](const ir::Attribute& attribute) { return attribute.name() == name; });
  return op;
}

/// The operator with this attribute, in place of any of that name.
inline ir::Operator with(ir::Operator op, ir::Attribute attribute) {
  op = without(std::move(op), attribute.name());
  op.attributes.push_back(std::move(attribute));
  return op;
}

/// The type of the attribute that holds a member.
template <class T>
using Stored = std::conditional_t<std::is_integral_v<T> || std::is_enum_v<T>, int64_t, T>;

template <class Definition>
ir::Operator write(Definition definition) {
  ir::Operator op = named(Definition::kName);
  definition.each([&]<class T>(const char* name, T& member) {
    ir::AttributeValue value = static_cast<Stored<T>>(std::move(member));
    if (!ir::same_value(value, Stored<T>())) op.attributes.emplace_back(name, std::move(value));
  });
  return op;
}

template <class Definition>
Definition read(const ir::Node& node) {
  Definition definition;
  definition.each(
      [&]<class T>(const char* name, T& member) { member = static_cast<T>(node.attribute(name, Stored<T>())); });
  return definition;
}

template <class Definition>
Definition read(NodeInfo& node) {
  return read<Definition>(node.read_whole());
}

}  // namespace ortolan::impl::ops
