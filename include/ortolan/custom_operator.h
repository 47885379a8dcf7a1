#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ortolan/operator.h"
#include "ortolan/type.h"
#include "ortolan/value.h"

namespace ortolan {

/// A node, with what the model around it tells.
struct ModelNode : Node {
  struct Output {
    /// Empty for one that is omitted.
    std::string name;
    /// The element type and the rank that the model declares, if any.
    Type type;
    /// Another node takes it as an input.
    bool is_read = false;
  };

  std::string name;
  std::vector<Output> outputs;
  /// For each input, its value if it is an initializer that no feed can replace, and otherwise none.
  std::vector<Value> constants;
};

/// An operator of the caller's own, for `SessionOptions`. It takes every node of its domain and name, in any opset, and
/// comes before an operator of Ortolan's. Its functions may run on several threads at once. What they throw becomes an
/// `Error` that names the node, with the exception as its `cause()`.
struct CustomOperator {
  /// Empty for ai.onnx.
  std::string domain;
  std::string name;

  /// Gives a value for each of the node's outputs. An omitted input is none. Tensors arrive contiguous, must not be
  /// written, and are valid during the call alone. A result that borrows or shares its elements is copied.
  std::function<std::vector<Value>(const Node& node, List<Value> inputs)> compute;

  /// The shape rule, which gives a type for each output; any part of one may be left open. It runs at load and before
  /// every `compute`, whose results must agree with it. At load a dynamic axis has no size but a name, which the rule
  /// may pass on. Only tensors are described: any other input is unspecified. What it throws at load waits for
  /// a call to throw it again, unless that is an `Error` with the code `InvalidGraph`.
  ///
  /// Without a rule, the element types and ranks that the model declares serve.
  std::function<std::vector<Type>(const Node& node, List<Type> inputs)> infer;

  /// Equal inputs give equal outputs, so a node may run at load, or in place of its twin.
  bool pure = false;

  /// For an operator that keeps something for each node, such as a vocabulary. It is called once for each, at load, and
  /// gives the operator that serves this node: its `compute`, `infer` and `pure` take the place of those above.
  std::function<CustomOperator(const ModelNode& node)> instantiate;
};

}  // namespace ortolan
