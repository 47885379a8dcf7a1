#include "ortolan/value.h"

#include <algorithm>
#include <cstddef>
#include <new>
#include <utility>
#include <vector>

#include "api/bridge.h"
#include "api/unaligned.h"
#include "base/error.h"
#include "compute/copy/copy.h"

namespace ortolan {
namespace {

using api::inner;
using api::tensor_of;
using impl::invalid_argument;
using impl::ValueKind;

const impl::Value& expect(const Value& value, ValueKind kind) {
  if (inner(value).kind() != kind) {
    invalid_argument("the value is {}, but is used as {}. Check its kind() first.", inner(value).kind(), kind);
  }
  return inner(value);
}

Value wrap(impl::Value&& value) {
  Value result;
  inner(result) = std::move(value);
  return result;
}

void check_type(ElementType type) {
  if (!impl::element_type_from_code(static_cast<int>(type))) {
    invalid_argument("{} is not an element type. Use a member of ElementType other than Undefined.",
                     static_cast<int>(type));
  }
}

/// No offset of an element, in bytes, may overflow.
void check_extent(const impl::Tensor& tensor) {
  int64_t extent = 0;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const int64_t reach = impl::checked_multiply(tensor.dim(axis) - 1, tensor.stride(axis));
    extent = impl::checked_add(extent, reach < 0 ? impl::checked_multiply(reach, -1) : reach);
  }
  impl::checked_multiply(impl::checked_add(extent, 1), impl::element_size(tensor.type()));
}

uintptr_t alignment_of(ElementType type) {
  const int64_t size = impl::element_size(type);
  return static_cast<uintptr_t>(std::min<int64_t>(impl::kComplex.contains(type) ? size / 2 : size, 8));
}

bool is_aligned_for(ElementType type, const void* data) {
  return (reinterpret_cast<uintptr_t>(data) & (alignment_of(type) - 1)) == 0;
}

void check_memory(const impl::Tensor& tensor) {
  if (tensor.size() == 0) return;
  if (tensor.data() == nullptr) {
    invalid_argument("a tensor of shape {} has a null pointer for its data. Only an empty one may.", tensor.shape());
  }
  if (!is_aligned_for(tensor.type(), tensor.data())) {
    invalid_argument("the data of a {} tensor is not aligned to {} bytes. Copy it to aligned memory.", tensor.type(),
                     alignment_of(tensor.type()));
  }
  check_extent(tensor);
}

}  // namespace

const impl::Tensor& api::tensor_of(const Value& value) { return expect(value, ValueKind::Tensor).tensor(); }

Value api::view_at_any_address(ElementType type, const void* data, List<int64_t> shape, Value::Owner owner) {
  if (is_aligned_for(type, data)) return Value::view(type, data, shape, {}, std::move(owner));
  return wrap(impl::Tensor(type, impl::Shape(shape), data, std::move(owner)));
}

bool api::is_aligned(const Value& value) {
  return !inner(value).is_tensor() || is_aligned_for(value.type(), inner(value).tensor().data());
}

Value api::aligned(const Value& value) {
  if (is_aligned(value)) return value;
  const impl::Tensor& tensor = tensor_of(value);
  impl::Tensor copy = impl::Tensor::allocate(tensor.type(), tensor.shape());
  std::copy_n(tensor.data(), tensor.byte_size(), copy.mutable_data());
  return wrap(std::move(copy));
}

std::string name_of(ElementType type) { return to_string(type); }
size_t size_of(ElementType type) { return static_cast<size_t>(impl::element_size(type)); }

Value::Value() noexcept { new (storage_) impl::Value; }
Value::Value(const Value& other) noexcept { new (storage_) impl::Value(inner(other)); }
Value::Value(Value&& other) noexcept {
  new (storage_) impl::Value(std::move(inner(other)));
  inner(other).reset();
}
Value::~Value() { std::destroy_at(&inner(*this)); }

// Through a copy, since `other` may be an item of this very value.
Value& Value::operator=(const Value& other) noexcept { return *this = Value(other); }

Value& Value::operator=(Value&& other) noexcept {
  if (this == &other) return *this;
  inner(*this) = std::move(inner(other));
  inner(other).reset();
  return *this;
}

Value Value::view(ElementType type, const void* data, List<int64_t> shape, List<int64_t> strides, Owner owner) {
  check_type(type);
  if (!strides.empty() && strides.size() != shape.size()) {
    invalid_argument("a tensor of shape {} has {} strides. Give one for each axis, or none.", impl::Shape(shape),
                     strides.size());
  }
  // Within the engine, a tensor without an address is a packed weight.
  static constexpr std::max_align_t kNoElements{};
  if (data == nullptr && std::ranges::find(shape, 0) != shape.end()) data = &kNoElements;
  Value result =
      wrap(strides.empty() ? impl::Tensor(type, impl::Shape(shape), data, std::move(owner))
                           : impl::Tensor(type, impl::Shape(shape), impl::Strides(strides), data, std::move(owner)));
  check_memory(inner(result).tensor());
  return result;
}

Value Value::allocate(ElementType type, List<int64_t> shape) {
  check_type(type);
  return wrap(impl::Tensor::allocate(type, impl::Shape(shape)));
}

Value Value::sequence(ElementType type, List<Value> items) {
  check_type(type);
  std::vector<impl::Value> checked;
  checked.reserve(items.size());
  for (const Value& item : items) {
    const ValueKind kind = items[0].kind() == Kind::Map ? ValueKind::Map : ValueKind::Tensor;
    if (inner(item).kind() != kind || item.type() != type) {
      invalid_argument("item {} of a sequence is {} of {}, but must be {} of {}. Give all items one kind and type.",
                       checked.size(), inner(item).kind(), item.type(), kind, type);
    }
    checked.push_back(inner(item));
  }
  return wrap(impl::Value::sequence(type, std::move(checked)));
}

Value Value::map(const Value& keys, const Value& values) {
  const impl::Tensor& key_tensor = tensor_of(keys);
  const impl::Tensor& value_tensor = tensor_of(values);
  if (key_tensor.rank() != 1 || key_tensor.shape() != value_tensor.shape()) {
    invalid_argument("a map has keys of shape {} and values of shape {}. Give two vectors of one length.",
                     key_tensor.shape(), value_tensor.shape());
  }
  if (!(impl::kIntegers | impl::kString).contains(keys.type())) {
    invalid_argument("a map has keys of type {}. Use integers or strings.", keys.type());
  }
  return wrap(impl::Value::map(key_tensor, value_tensor));
}

Value Value::clone() const {
  if (is_none()) return {};
  if (kind() == Kind::Tensor) return wrap(impl::compute::clone(tensor_of(*this), impl::single_thread()));
  if (kind() == Kind::Map) return map(keys().clone(), values().clone());
  std::vector<Value> copies(items().size());
  std::ranges::transform(items(), copies.begin(), &Value::clone);
  return sequence(type(), copies);
}

Value::Kind Value::kind() const noexcept { return static_cast<Kind>(inner(*this).kind()); }
ElementType Value::type() const noexcept { return is_none() ? ElementType::Undefined : inner(*this).type(); }

std::span<const int64_t> Value::shape() const { return tensor_of(*this).shape(); }
std::span<const int64_t> Value::strides() const { return tensor_of(*this).strides(); }
int64_t Value::size() const { return tensor_of(*this).size(); }
bool Value::is_contiguous() const { return tensor_of(*this).is_contiguous(); }
void* Value::data() const { return tensor_of(*this).mutable_data(); }
const Value::Owner& Value::owner() const { return tensor_of(*this).owner(); }

void* Value::contiguous_data(ElementType expected) const {
  const impl::Tensor& tensor = tensor_of(*this);
  if (tensor.type() != expected) {
    invalid_argument("a tensor of {} is read as {}. Check its type() first.", tensor.type(), expected);
  }
  if (!tensor.is_contiguous()) {
    invalid_argument("a tensor with strides {} is read as contiguous. Use data() and strides().", tensor.strides());
  }
  return tensor.mutable_data();
}

std::span<const Value> Value::items() const { return api::outer(expect(*this, ValueKind::Sequence).items()); }
const Value& Value::keys() const { return api::outer(expect(*this, ValueKind::Map).items())[0]; }
const Value& Value::values() const { return api::outer(expect(*this, ValueKind::Map).items())[1]; }

}  // namespace ortolan
