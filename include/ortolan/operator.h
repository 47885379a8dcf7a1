#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ortolan/value.h"

namespace ortolan {

struct Attribute {
  std::string name;
  /// A `Value` is a tensor, and is copied.
  std::variant<std::int64_t, float, std::string, Value, std::vector<std::int64_t>, std::vector<float>,
               std::vector<std::string>>
      value;
};

/// One use of an operator, as a model would spell it.
struct Node {
  std::string type;
  /// Names for error messages. An empty one omits an optional input.
  std::vector<std::string> inputs;
  std::vector<Attribute> attributes;
  int output_count = 1;
  /// Empty for ai.onnx.
  std::string domain;
  /// The newest, unless given.
  std::optional<int> opset;

  /// Null if the attribute is absent, or is not a `T`.
  template <class T>
  const T* attribute(std::string_view name) const {
    for (const Attribute& each : attributes) {
      if (each.name == name) return std::get_if<T>(&each.value);
    }
    return nullptr;
  }
};

/// One operator, run without a model. It serves every shape, and any number of threads at once.
class ORTOLAN_API Operator {
 public:
  /// Checks the node's arity and attributes, where integers serve for floats. 0 threads stands for all usable cores.
  explicit Operator(const Node& node, int threads = 0);

  /// Returns new tensors. `inputs` has a value for each of the node's, with any strides, and none for an omitted one.
  std::vector<Value> run(List<Value> inputs) const;

  /// Writes into the caller's tensors, which must have the results' types and shapes. They may be strided, and may
  /// overlap the inputs. If the call fails, they are left as they were.
  void run_into(List<Value> inputs, List<Value> outputs) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

/// What an operator takes at one input position.
struct Parameter {
  enum class Presence : std::uint8_t { Required, Optional, Repeated };
  enum class Kind : std::uint8_t { Tensor, Sequence, Map, Any };

  Presence presence;
  Kind kind;
  std::vector<ElementType> types;
  /// The earlier input whose element type this one must share.
  std::optional<int> same_type_as;
};

/// An operator over a range of opsets.
struct OperatorSupport {
  std::string domain;
  std::string name;
  int first_opset;
  /// `INT_MAX` for a range that is still open.
  int last_opset;
  std::vector<Parameter> inputs;
  /// Without the optional ones. 1 for an operator that has any number.
  int output_count = 1;
};

/// Every operator that has a kernel, ordered by name, domain and opset.
ORTOLAN_API std::vector<OperatorSupport> supported_operators();

}  // namespace ortolan
