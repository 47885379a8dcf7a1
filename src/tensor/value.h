#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tensor/tensor.h"

namespace ortolan::impl {

/// An ONNX optional is either `None` or the value that it holds.
enum class ValueKind : uint8_t { None, Tensor, Sequence, Map };

std::string to_string(ValueKind kind);

/// What flows along an edge of a running graph. Sequences and maps are immutable and cheap to copy.
class Value {
 public:
  Value() = default;
  Value(Tensor tensor) : kind_(ValueKind::Tensor), tensor_(std::move(tensor)) {}

  /// `type` is that of the items' elements, which an empty sequence has too.
  static Value sequence(ElementType type, std::vector<Value> items);
  /// From two vectors of one length.
  static Value map(Tensor keys, Tensor values);
  /// A sequence with a map for each row of a matrix of values.
  static Value maps(const Tensor& keys, const Tensor& rows);

  /// This sequence with one more item. The two share their items, so that a chain of these takes linear time.
  Value appended(Value item) const;

  ValueKind kind() const { return kind_; }
  bool is_none() const { return kind_ == ValueKind::None; }
  bool is_tensor() const { return kind_ == ValueKind::Tensor; }
  /// Of a tensor's elements, of those of a sequence's items, or of a map's values.
  ElementType type() const { return tensor_.type(); }

  const Tensor& tensor() const { return tensor_; }
  /// A sequence's items; or a map's keys and values.
  std::span<const Value> items() const { return {tensor_.data<Value>(), item_count_}; }
  const Tensor& keys() const { return items()[0].tensor(); }
  const Tensor& values() const { return items()[1].tensor(); }

  /// Whether it is or holds a tensor that does not own its elements.
  bool borrows() const { return is_tensor() ? tensor_.owner() == nullptr : !is_none() && items_borrow_; }
  /// Whether this value owns its contents and no other shares them.
  bool is_sole_owner() const { return tensor_.owner().use_count() == 1; }

  /// Becomes `None`, and lets go of its contents.
  void reset();

 private:
  Value(ValueKind kind, ElementType type, std::span<const Value> items, Tensor::Owner owner, bool borrows);

  ValueKind kind_ = ValueKind::None;
  bool items_borrow_ = false;
  uint32_t item_count_ = 0;
  Tensor tensor_;  // For a sequence or a map, a handle on its items.
};

}  // namespace ortolan::impl
