#pragma once

#include <onnxruntime_c_api.h>

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "ortolan/custom_operator.h"

namespace ortolan::library {

/// What a custom operator takes and gives. An `OrtCustomOp` has only the members of the API that it was built with.
class Signature {
 public:
  explicit Signature(const OrtCustomOp& op);

  /// Whether it can run the node with inputs of these types, where an omitted one is undefined.
  bool suits(const ModelNode& node, std::span<const ElementType> inputs) const;
  /// Undefined where the operator leaves it open.
  ElementType input_type(size_t index) const { return inputs_.at(index).type; }
  ElementType output_type(size_t index) const { return outputs_.at(index).type; }
  /// It serves until an overload begins later. As in ONNX Runtime, its own last opset does not count.
  int first_opset() const { return first_opset_; }
  /// Such as "(string, [int64]) -> (float...) from opset 2".
  std::string text() const;

 private:
  struct Formal {
    ElementType type;
    OrtCustomOpInputOutputCharacteristic kind;
  };

  /// The inputs or the outputs. Only the last may be variadic.
  struct Side {
    bool is_variadic() const { return !formals.empty() && formals.back().kind == INPUT_OUTPUT_VARIADIC; }
    const Formal& at(size_t index) const { return formals[std::min(index, formals.size() - 1)]; }
    bool has_room_for(const std::vector<bool>& present) const;
    std::string text() const;

    std::vector<Formal> formals;
    size_t least_repeats = 0;
  };

  Side inputs_;
  Side outputs_;
  bool repeats_one_type_ = false;
  int first_opset_ = 1;
};

}  // namespace ortolan::library
