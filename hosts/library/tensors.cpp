#include "api/unaligned.h"
#include "element_code.h"
#include "table.h"
#include "value.h"

namespace ortolan::library {
namespace {

ElementType element_type(ONNXTensorElementDataType given) {
  const int number = given;
  const ElementType type = hosts::type_of_code(number).value_or(ElementType::Undefined);
  if (type == ElementType::Undefined) {
    fail(ORT_NOT_IMPLEMENTED, number, " is not an element type. Use a member of ONNXTensorElementDataType.");
  }
  check_whole_bytes(type);
  return type;
}

size_t size_in_bytes(ElementType type, std::span<const int64_t> shape) {
  size_t bytes = size_of(type);
  for (const int64_t size : shape) {
    if (size < 0) invalid_argument("an axis has size ", size, ". Replace each -1 of a model's shape with a real size.");
    if (__builtin_mul_overflow(bytes, size, &bytes)) invalid_argument("the tensor has over 2^64 bytes. Reduce it.");
  }
  return bytes;
}

std::unique_ptr<OrtValue> view(const OrtMemoryInfo& memory, void* data, size_t bytes, const int64_t* sizes, size_t rank,
                               ONNXTensorElementDataType element, Value::Owner owner = nullptr) {
  check_on_cpu(memory);
  const ElementType type = element_type(element);
  if (type == ElementType::String) {
    invalid_argument("a tensor of strings cannot lie in the caller's memory. Allocate it, and use FillStringTensor.");
  }
  const std::span shape = array_of(sizes, rank, "the shape");
  if (const size_t needed = size_in_bytes(type, shape); bytes < needed) {
    invalid_argument("the tensor needs ", needed, " bytes, but its buffer has ", bytes, ". Give the length in bytes.");
  }
  return std::make_unique<OrtValue>(OrtValue{api::view_at_any_address(type, data, shape, std::move(owner)), memory});
}

OrtValue* new_view(const OrtMemoryInfo& memory, void* data, size_t bytes, const int64_t* sizes, size_t rank,
                   ONNXTensorElementDataType element) {
  return view(memory, data, bytes, sizes, rank, element).release();
}

const OrtMemoryInfo& memory_of(const OrtAllocator& allocator) {
  return *required(required(allocator.Info, "the allocator's Info")(&allocator), "the allocator's memory info");
}

/// If this fails, the memory is still the caller's.
OrtValue* new_adopting(OrtAllocator& deleter, void* data, size_t bytes, const int64_t* sizes, size_t rank,
                       ONNXTensorElementDataType element) {
  const auto owner = std::make_shared<Allocated<char>>(nullptr, Deallocate{&deleter});
  OrtValue* value = view(memory_of(deleter), data, bytes, sizes, rank, element, owner).release();
  owner->reset(static_cast<char*>(data));
  return value;
}

OrtValue* new_tensor(OrtAllocator& allocator, const int64_t* sizes, size_t rank, ONNXTensorElementDataType element) {
  return new OrtValue{allocate_tensor(allocator, element_type(element), array_of(sizes, rank, "the shape")),
                      memory_of(allocator)};
}

const Value& numbers_of(const OrtValue& value) {
  if (tensor_of(value).type() == ElementType::String) {
    invalid_argument("the tensor holds strings, which have no fixed size. Use the functions for string tensors.");
  }
  return value.held;
}

void* element_at(OrtValue& value, const int64_t* indices, size_t count) {
  const Value& tensor = numbers_of(value);
  const std::span<const int64_t> shape = tensor.shape();
  if (count != shape.size()) invalid_argument(count, " indices are given for ", shape.size(), " axes. Give one each.");
  const std::span location = array_of(indices, count, "the location");
  int64_t offset = 0;
  for (size_t axis = 0; axis < count; ++axis) {
    if (location[axis] < 0 || location[axis] >= shape[axis]) {
      invalid_argument("index ", location[axis], " is outside axis ", axis, ". Keep it below ", shape[axis], ".");
    }
    offset = offset * shape[axis] + location[axis];
  }
  return static_cast<char*>(tensor.data()) + offset * size_of(tensor.type());
}

size_t type_and_shape(const OrtValue& value, ONNXTensorElementDataType& element, const int64_t*& sizes) {
  const std::span<const int64_t> shape = tensor_of(value).shape();
  element = hosts::code_of(value.held.type());
  sizes = shape.empty() ? nullptr : shape.data();
  return shape.size();
}

}  // namespace

const Value& tensor_of(const OrtValue& value) {
  if (value.held.kind() != Value::Kind::Tensor) invalid_argument("the value is no tensor. Check IsTensor first.");
  return value.held;
}

void check_whole_bytes(ElementType type) {
  if (type < ElementType::UInt4 || type == ElementType::Float8E8M0) return;
  fail(ORT_NOT_IMPLEMENTED, "tensors of ", name_of(type),
       " cannot pass through Ortolan's libonnxruntime. Cast them to 8 bits at the model's edge.");
}

Value allocate_tensor(OrtAllocator& allocator, ElementType type, List<int64_t> shape) {
  const size_t bytes = size_in_bytes(type, shape);
  if (&allocator == &default_allocator() || type == ElementType::String) return Value::allocate(type, shape);
  check_on_cpu(memory_of(allocator));
  const auto owner = std::make_shared<Allocated<char>>(allocate<char>(allocator, bytes));
  return api::view_at_any_address(type, owner->get(), shape, owner);
}

void define_tensors(Table& table) {
  table.define<&OrtApi::CreateTensorAsOrtValue>(new_tensor);
  table.define<&OrtApi::CreateTensorWithDataAsOrtValue>(new_view);
  table.define<&OrtApi::CreateTensorWithDataAndDeleterAsOrtValue>(new_adopting);
  table.define<&OrtApi::ReleaseValue>(destroy<OrtValue>);

  table.define<&OrtApi::IsTensor>([](const OrtValue& value) { return value.held.kind() == Value::Kind::Tensor; });
  table.define<&OrtApi::IsSparseTensor>([](const OrtValue&) { return false; });
  table.define<&OrtApi::GetTensorData>([](const OrtValue& value) { return tensor_of(value).data(); });
  table.define<&OrtApi::GetTensorMutableData>([](OrtValue& value) { return tensor_of(value).data(); });
  table.define<&OrtApi::GetTensorMemoryInfo>([](const OrtValue& value) { return &value.memory; });
  table.define<&OrtApi::GetTensorElementTypeAndShapeDataReference>(type_and_shape);
  table.define<&OrtApi::GetTensorSizeInBytes>(
      [](const OrtValue& value) { return numbers_of(value).size() * size_of(value.held.type()); });
  table.define<&OrtApi::TensorAt>(element_at);
}

}  // namespace ortolan::library
