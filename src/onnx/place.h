#pragma once

// What a node means depends on where it stands: inside a function, on the call.

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "onnx/messages.h"
#include "onnx/scope.h"

namespace ortolan::impl::onnx {

template <class T>
using ByName = std::unordered_map<std::string_view, T>;

struct Call;

/// Where in the model's text a node stands.
struct Place {
  Scope* scope;
  /// Null outside a function.
  const Call* call;
};

/// An attribute with the place where it was written, which is where a graph looks up its names.
struct Argument {
  const AttributeProto* attribute;
  Place place;
};

/// A function that is being inlined.
struct Call {
  const FunctionProto* function;
  const Call* caller;
  /// Starts the names of the function's nodes.
  std::string path;
  ByName<Argument> arguments;
};

/// The node's name, after those of the calls around it.
std::string name_at(const Place& place, const NodeProto& node);

/// Nothing for a reference to an attribute that the call does not have.
std::optional<Argument> resolve(const AttributeProto& attribute, const Place& place);

/// All of a node's attributes but its graphs.
ir::Attributes attributes_of(const NodeProto& node, const Place& place);

/// What one copy of the node counts against `kMaxInlinedParts`.
size_t parts_of(const NodeProto& node, const Place& place);

}  // namespace ortolan::impl::onnx
