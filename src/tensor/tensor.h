#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>

#include "tensor/element_type.h"
#include "tensor/shape.h"

namespace ortolan::impl {

/// A strided view of elements, which shares in owning them or else borrows them. As with `std::span`, a copy sees the
/// same elements, and `const` protects the view alone.
class Tensor {
 public:
  using Owner = std::shared_ptr<const void>;

  Tensor() = default;
  /// Views contiguous elements.
  Tensor(ElementType type, const Shape& shape, const void* data, Owner owner = nullptr);
  Tensor(ElementType type, const Shape& shape, const Strides& strides, const void* data, Owner owner = nullptr);

  /// A new contiguous tensor. Numbers are uninitialised, strings empty.
  static Tensor allocate(ElementType type, const Shape& shape);

  /// A new tensor with a copy of `items`, in row-major order.
  template <class Range>
  static Tensor of(const Shape& shape, const Range& items) {
    using T = std::remove_cvref_t<decltype(*items.begin())>;
    Tensor tensor = allocate(kElementType<T>, shape);
    T* next = tensor.mutable_data<T>();
    for (const T& item : items) *next++ = item;
    return tensor;
  }
  template <class T>
  static Tensor scalar(const T& item) {
    return of({}, std::span(&item, 1));
  }

  ElementType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  const Strides& strides() const { return strides_; }
  int rank() const { return shape_.size(); }
  /// A negative axis counts from the end.
  int64_t dim(int64_t axis) const { return shape_[axis < 0 ? axis + rank() : axis]; }
  int64_t stride(int64_t axis) const { return strides_[axis < 0 ? axis + rank() : axis]; }
  /// The number of elements.
  int64_t size() const { return size_; }
  int64_t byte_size() const { return checked_multiply(size_, element_size(type_)); }
  bool is_contiguous() const { return contiguous_; }
  const Owner& owner() const { return owner_; }

  /// The element at position 0 on every axis.
  template <class T = std::byte>
  const T* data() const {
    return static_cast<const T*>(data_);
  }
  template <class T = std::byte>
  T* mutable_data() const {
    return const_cast<T*>(data<T>());
  }
  /// All elements of a contiguous tensor.
  template <class T>
  std::span<const T> span() const {
    return {data<T>(), static_cast<size_t>(size_)};
  }
  template <class T>
  std::span<T> mutable_span() const {
    return {mutable_data<T>(), static_cast<size_t>(size_)};
  }

  /// The element with this row-major number, converted, from a tensor of bool, integers or floats of 16 bits or more.
  /// For parameters such as axes and bounds: too slow for a loop over data.
  int64_t integer_at(int64_t index) const;
  double number_at(int64_t index) const;

  // Other views of the same elements. The caller has checked the arguments.
  Tensor strided(const Shape& shape, const Strides& strides, int64_t offset = 0) const;
  Tensor permuted(const Axes& order) const;
  Tensor sliced(int axis, int64_t start, int64_t count, int64_t step = 1) const;
  /// Position `index` of `axis`, without that axis.
  Tensor selected(int axis, int64_t index) const;
  Tensor broadcast_to(const Shape& shape) const;
  /// The same elements in row-major order under another shape, if strides can express that.
  std::optional<Tensor> try_reshaped(const Shape& shape) const;
  /// `try_reshaped` where it is sure to succeed, as for a contiguous tensor.
  Tensor reshaped(const Shape& shape) const;

 private:
  int64_t offset_of(int64_t index) const;

  const void* data_ = nullptr;
  Owner owner_;
  int64_t size_ = 0;
  ElementType type_ = ElementType::Undefined;
  bool contiguous_ = true;
  Shape shape_;
  Strides strides_;
};

}  // namespace ortolan::impl
