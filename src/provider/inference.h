#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "symbolic/fact.h"

namespace ortolan::impl {

/// Lets a shape rule see through its node's bodies.
class BodyInference {
 public:
  virtual ~BodyInference() = default;
  /// The facts of a body's outputs, given facts that hold for its inputs in every iteration. Any may be unknown.
  virtual std::vector<Fact> infer_body(size_t body, std::span<const Fact> inputs) = 0;
};

/// What a shape rule reads and writes. Every input that is present has a known kind, type and rank.
class Inference {
 public:
  struct Parts {
    std::span<const Fact* const> inputs;
    std::span<Fact> outputs;
    std::span<const std::string> input_names;
    /// Null at run time.
    BodyInference* compiler = nullptr;
  };

  explicit Inference(const Parts& parts) : parts_(parts) {}

  size_t input_count() const { return parts_.inputs.size(); }
  size_t output_count() const { return parts_.outputs.size(); }
  bool has_input(size_t index) const { return index < input_count() && parts_.inputs[index] != nullptr; }
  const Fact& input(size_t index) const { return *parts_.inputs[index]; }
  /// The model's name for the input, for messages.
  const std::string& input_name(size_t index) const { return parts_.input_names[index]; }

  /// The contents of an input, perhaps strided: always there at run time, and for a small constant before. Null for an
  /// absent input.
  const Tensor* contents(size_t index) const;
  /// The elements of an integer input, such as Reshape's shape; nothing if their number is unknown.
  std::optional<Integers> integers(size_t index) const { return Integers::of(input(index)); }
  /// The one element of an integer input. Throws if it is known to have another number of them.
  Dim integer(size_t index) const;

  /// Throws unless the input has this rank; `layout` describes its axes, as in "[batch, channels, length]".
  void expect_rank(size_t index, int rank, const char* layout) const;
  /// Throws if the input is known to have another shape.
  void expect_dims(size_t index, const Dims& dims) const;
  /// Throws if the input is known not to have exactly one element.
  void expect_one_element(size_t index) const;

  /// Does nothing for an output that the node lacks.
  void set_output(size_t index, ElementType type, const Dims& dims);
  /// For a sequence or a map.
  void set_output(size_t index, ValueKind kind, ElementType type);

  /// True at load, false at run time.
  bool is_compiling() const { return parts_.compiler != nullptr; }
  /// While compiling: tells the elements of a small integer or bool output, after `set_output`.
  void set_elements(size_t index, const Dims& elements) { parts_.outputs[index].elements = elements; }
  /// While compiling.
  std::vector<Fact> infer_body(size_t body, std::span<const Fact> inputs) const {
    return parts_.compiler->infer_body(body, inputs);
  }

 private:
  Parts parts_;
};

}  // namespace ortolan::impl
