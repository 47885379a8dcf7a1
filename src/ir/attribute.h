#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/declared_type.h"
#include "symbolic/dim.h"
#include "weights/constant.h"

namespace ortolan::impl::ir {

/// Graph attributes are a node's bodies, and sparse tensors are made dense. Only Ortolan's own operators hold `Dim`s.
using AttributeValue = std::variant<int64_t, float, std::string, ConstantPtr, DeclaredType, std::vector<int64_t>,
                                    std::vector<float>, std::vector<std::string>, std::vector<Dim>>;

/// A named value. Copies share it, since a tree ensemble's attributes run to megabytes.
class Attribute {
 public:
  Attribute(std::string name, AttributeValue value);

  const std::string& name() const { return name_; }
  const AttributeValue& value() const { return *value_; }

 private:
  std::string name_;
  std::shared_ptr<const AttributeValue> value_;
};

using Attributes = std::vector<Attribute>;

const AttributeValue* find_attribute(const Attributes& attributes, std::string_view name);

/// Floats are compared by their bits, and tensors by identity.
bool same_value(const AttributeValue& a, const AttributeValue& b);

/// For people: long lists are cut short.
std::string to_string(const Attribute& attribute);

}  // namespace ortolan::impl::ir
