#pragma once

#include <climits>
#include <initializer_list>
#include <memory>
#include <string_view>
#include <type_traits>
#include <vector>

#include "ir/domains.h"
#include "provider/kernel.h"
#include "provider/node_info.h"

namespace ortolan::impl {

/// What an operator takes at one input position. A `TypeSet` alone stands for a required tensor.
struct Parameter {
  enum class Presence : uint8_t { Required, Optional, Repeated, RepeatedOptional };
  enum class Kinds : uint8_t { Tensor, Sequence, Map, Any };

  constexpr Parameter(TypeSet allowed) : types(allowed) {}

  bool is_variadic() const { return presence == Presence::Repeated || presence == Presence::RepeatedOptional; }

  TypeSet types;
  /// The earlier input whose element type this one shares, or -1.
  int like = -1;
  Presence presence = Presence::Required;
  Kinds kinds = Kinds::Tensor;
};

/// A tensor with the element type of an earlier input.
constexpr Parameter like(int input) {
  Parameter parameter = kAllTypes;
  parameter.like = input;
  return parameter;
}
constexpr Parameter optional(Parameter parameter) {
  parameter.presence = Parameter::Presence::Optional;
  return parameter;
}
/// Any number of inputs, none included. It comes last.
constexpr Parameter repeated(Parameter parameter) {
  parameter.presence = Parameter::Presence::Repeated;
  return parameter;
}
constexpr Parameter sequence_of(Parameter parameter) {
  parameter.kinds = Parameter::Kinds::Sequence;
  return parameter;
}
constexpr Parameter map_to(Parameter parameter) {
  parameter.kinds = Parameter::Kinds::Map;
  return parameter;
}
/// A tensor, a sequence, a map or an empty optional.
inline constexpr Parameter kAnyValue = [] {
  Parameter parameter = kAllTypes;
  parameter.kinds = Parameter::Kinds::Any;
  return parameter;
}();
/// Any number of any values, each of which may be omitted.
inline constexpr Parameter kAnyInputs = [] {
  Parameter parameter = kAnyValue;
  parameter.presence = Parameter::Presence::RepeatedOptional;
  return parameter;
}();

struct OpsetRange {
  int first;
  int last;
};
constexpr OpsetRange since(int first) { return {first, INT_MAX}; }
constexpr OpsetRange opsets(int first, int last) { return {first, last}; }

using KernelFactory = std::unique_ptr<Kernel> (*)(NodeInfo&);

/// The factory of `K(node, Arguments...)`, or of `K(Arguments...)` for a kernel that reads nothing from its node.
template <class K, auto... Arguments>
std::unique_ptr<Kernel> make([[maybe_unused]] NodeInfo& node) {
  if constexpr (std::is_constructible_v<K, NodeInfo&, decltype(Arguments)...>) {
    return std::unique_ptr<Kernel>(new K(node, Arguments...));
  } else {
    return std::unique_ptr<Kernel>(new K(Arguments...));
  }
}

inline constexpr int kAnyNumber = INT_MAX;

/// How many outputs an operator has. A number alone stands for one output, and optional ones up to that many.
struct OutputCount {
  constexpr OutputCount(int at_most) : most(at_most) {}

  int most;
  /// Those that ONNX does not mark as optional, and that a caller without a model gets by default.
  int regular = 1;
};
constexpr OutputCount outputs(int regular, int optional = 0) {
  OutputCount count = regular + optional;
  count.regular = regular;
  return count;
}

/// What passes know of an operator's mathematics, whichever kernel computes it. They keep no lists of operators.
enum Property : uint16_t {
  /// Each element of its result is an element of an input, or a constant, perhaps but for its sign.
  Selects = 1U << 0,
  /// Its result has each element of input 0 once, and no other.
  Permutes = 1U << 1 | Selects,
  /// And in the same order.
  Reshapes = 1U << 2 | Permutes,
  /// It compares, ranks or rounds its inputs, so that their last bit can change its result wholly.
  Discontinuous = 1U << 3,
  /// It works within rows of the last axis, and makes finite numbers of finite ones, unless they overflow.
  KeepsFinite = 1U << 4,
  /// It would mean something else on floats of another width.
  DependsOnType = 1U << 5,
  /// It sums many products, as a matrix product does.
  SumsProducts = 1U << 6,
  /// It slides a window over an image.
  Windowed = 1U << 7,
  /// It normalises input 0 along its attribute `axis`, and treats the other positions apart.
  Normalizes = 1U << 8,
  /// It passes its result through a program, as operand 0. The other operands are its last, repeated inputs.
  TakesEpilogue = 1U << 9,
};

/// One row of a registry: an operator over a range of opsets.
struct OperatorSpec {
  std::string_view domain;
  std::string_view name;
  OpsetRange opsets;
  std::vector<Parameter> inputs;
  KernelFactory create;
  OutputCount outputs;
  unsigned properties = 0;

  /// Adds properties, joined by `|`.
  void is(unsigned more) { properties |= more; }
};

class Registry {
 public:
  /// The names outlive the registry.
  OperatorSpec& add(std::string_view domain, std::string_view name, OpsetRange opsets,
                    std::initializer_list<Parameter> inputs, KernelFactory create, OutputCount output_count = 1);
  OperatorSpec& add(std::string_view name, OpsetRange opsets, std::initializer_list<Parameter> inputs,
                    KernelFactory create, OutputCount output_count = 1);
  /// For an operator of src/ops, which has no opsets.
  OperatorSpec& add(OperatorName name, std::initializer_list<Parameter> inputs, KernelFactory create,
                    OutputCount output_count = 1) {
    return add(name.domain, name.type, since(0), inputs, create, output_count);
  }

  /// Null if there is no such row.
  const OperatorSpec* find(std::string_view domain, std::string_view name, int opset) const;
  /// Ordered by name, domain and opset.
  std::vector<const OperatorSpec*> rows() const;

 private:
  std::vector<std::unique_ptr<OperatorSpec>> rows_;
};

}  // namespace ortolan::impl
