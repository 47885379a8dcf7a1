#include "tensor/tensor.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "memory/buffer.h"
#include "tensor/dispatch.h"
#include "tensor/half.h"
#include "tensor/string_storage.h"

namespace ortolan::impl {
namespace {

bool are_contiguous(const Shape& shape, const Strides& strides) {
  int64_t expected = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && strides[axis] != expected) return false;
    expected *= shape[axis];
  }
  return true;
}

}  // namespace

Tensor::Tensor(ElementType type, const Shape& shape, const void* data, Owner owner)
    : data_(data),
      owner_(std::move(owner)),
      size_(element_count(shape)),
      type_(type),
      shape_(shape),
      strides_(contiguous_strides(shape)) {}

Tensor::Tensor(ElementType type, const Shape& shape, const Strides& strides, const void* data, Owner owner)
    : data_(data),
      owner_(std::move(owner)),
      size_(element_count(shape)),
      type_(type),
      contiguous_(size_ == 0 || are_contiguous(shape, strides)),
      shape_(shape),
      strides_(contiguous_ ? contiguous_strides(shape) : strides) {}

Tensor Tensor::allocate(ElementType type, const Shape& shape) {
  const int64_t count = element_count(shape);
  const auto bytes = static_cast<size_t>(checked_multiply(count, element_size(type)));
  if (type == ElementType::String) {
    const std::shared_ptr<std::string> strings = allocate_strings(count);
    return {type, shape, strings.get(), strings};
  }
  const auto buffer = std::make_shared<Buffer>(bytes);
  return {type, shape, buffer->data(), buffer};
}

int64_t Tensor::offset_of(int64_t index) const {
  if (contiguous_) return index;
  const Shape position = unravel(index, shape_);
  int64_t offset = 0;
  for (int axis = 0; axis < rank(); ++axis) offset += position[axis] * strides_[axis];
  return offset;
}

int64_t Tensor::integer_at(int64_t index) const {
  if (kFloats.contains(type_)) {
    const double number = number_at(index);
    return std::isnan(number) ? 0 : static_cast<int64_t>(std::clamp(number, -0x1p63, 0x1.fffffffffffffp62));
  }
  int64_t integer = 0;
  dispatch<kIntegers | kBool>(type_, [&]<class T>() { integer = static_cast<int64_t>(data<T>()[offset_of(index)]); });
  return integer;
}

double Tensor::number_at(int64_t index) const {
  if (type_ == ElementType::Float16) return float16_to_float(data<uint16_t>()[offset_of(index)]);
  if (type_ == ElementType::BFloat16) return bfloat16_to_float(data<uint16_t>()[offset_of(index)]);
  double number = 0;
  dispatch<kNativeNumbers | kBool>(type_,
                                   [&]<class T>() { number = static_cast<double>(data<T>()[offset_of(index)]); });
  return number;
}

Tensor Tensor::strided(const Shape& shape, const Strides& strides, int64_t offset) const {
  return {type_, shape, strides, size_ == 0 ? data() : data() + offset * element_size(type_), owner_};
}

Tensor Tensor::permuted(const Axes& order) const {
  Shape shape;
  Strides strides;
  for (const int64_t axis : order) {
    shape.push_back(shape_[axis]);
    strides.push_back(strides_[axis]);
  }
  return strided(shape, strides);
}

Tensor Tensor::sliced(int axis, int64_t start, int64_t count, int64_t step) const {
  Shape shape = shape_;
  Strides strides = strides_;
  shape[axis] = count;
  if (count > 1) strides[axis] *= step;
  return strided(shape, strides, count > 0 ? start * strides_[axis] : 0);
}

Tensor Tensor::selected(int axis, int64_t index) const {
  Shape shape = shape_;
  Strides strides = strides_;
  shape.erase(axis);
  strides.erase(axis);
  return strided(shape, strides, index * strides_[axis]);
}

Tensor Tensor::broadcast_to(const Shape& shape) const {
  Strides strides = Strides::filled(shape.size(), 0);
  const int added = shape.size() - rank();
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape_[axis] != 1) strides[added + axis] = strides_[axis];
  }
  return strided(shape, strides);
}

std::optional<Tensor> Tensor::try_reshaped(const Shape& shape) const {
  if (contiguous_) return Tensor(type_, shape, data_, owner_);
  // From the innermost axis outwards, each new axis takes its elements from a run of old axes that lie end to end.
  Strides strides = shape;
  int old_axis = rank() - 1;
  int64_t available = 1;
  int64_t stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    for (; available % shape[axis] != 0; --old_axis) {
      if (shape_[old_axis] == 1) continue;
      if (available == 1) stride = strides_[old_axis];
      if (strides_[old_axis] != stride * available) return std::nullopt;
      available *= shape_[old_axis];
    }
    strides[axis] = stride;
    stride *= shape[axis];
    available /= shape[axis];
  }
  return strided(shape, strides);
}

Tensor Tensor::reshaped(const Shape& shape) const {
  std::optional<Tensor> view = try_reshaped(shape);
  if (!view) internal_error("a strided tensor was reshaped without a copy");
  return std::move(*view);
}

}  // namespace ortolan::impl
