#pragma once

#include <optional>
#include <string>

#include "symbolic/dim.h"
#include "tensor/value.h"

namespace ortolan::impl {

/// What is known about a value: something while a graph is compiled, everything while it runs.
struct Fact {
  /// False if not even the kind of the value, or the rank of a tensor, is known. The other members then mean nothing.
  bool known = false;
  ValueKind kind = ValueKind::Tensor;
  ElementType type = ElementType::Undefined;
  /// The value itself: always there at run time, and for a small constant before.
  const Value* value = nullptr;
  /// Of a tensor.
  Dims dims;
  /// In row-major order, the elements of a small integer or bool tensor that is made from shapes.
  std::optional<Dims> elements;

  Fact() {}  // NOLINT(modernize-use-equals-default): leaves the unused dimensions unwritten.
  Fact(ElementType element_type, const Dims& sizes) : known(true), type(element_type), dims(sizes) {}
  /// Everything about a value, which must outlive the fact.
  explicit Fact(const Value& whole);

  bool is_tensor() const { return known && kind == ValueKind::Tensor; }
  int rank() const { return dims.size(); }
  /// A negative axis counts from the end.
  Dim dim(int64_t axis) const { return dims[axis < 0 ? axis + rank() : axis]; }
  Dim size() const { return product(dims); }
};

/// Such as "float[batch, 384]".
std::string to_string(const Fact& fact);

/// The elements of an integer or bool tensor, in row-major order, as far as its fact tells them.
class Integers {
 public:
  /// Nothing if not even their number is known. The fact must outlive the result.
  static std::optional<Integers> of(const Fact& fact);

  int64_t size() const { return size_; }
  Dim operator[](int64_t index) const;
  Dims dims() const;
  /// All of them, if all are constants.
  std::optional<Shape> constants() const { return constant_shape(dims()); }

 private:
  Integers(const Fact& fact, int64_t size) : fact_(&fact), size_(size) {}

  const Fact* fact_;
  int64_t size_;
};

}  // namespace ortolan::impl
