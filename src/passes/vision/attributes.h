#pragma once

#include <string_view>
#include <utility>

#include "ir/graph.h"

namespace ortolan::impl::passes {

// The inputs of a convolution.
inline constexpr size_t kWeight = 1;
inline constexpr size_t kBias = 2;

/// Empty if the attribute is absent.
inline std::vector<int64_t> list_of(const ir::Node& node, std::string_view name) {
  const auto* items = node.attribute<std::vector<int64_t>>(name);
  return items != nullptr ? *items : std::vector<int64_t>();
}

inline std::string_view text_of(const ir::Node& node, std::string_view name, std::string_view fallback) {
  const auto* text = node.attribute<std::string>(name);
  return text != nullptr ? *text : fallback;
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

/// 0 to count-1: what an operator means when it lists no axes.
inline Axes first_axes(int64_t count) {
  Axes axes;
  for (int64_t axis = 0; axis < count; ++axis) axes.push_back(axis);
  return axes;
}

}  // namespace ortolan::impl::passes
