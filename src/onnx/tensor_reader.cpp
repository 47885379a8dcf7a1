#include "onnx/tensor_reader.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "onnx/load_limits.h"
#include "onnx/wire.h"
#include "tensor/element_writer.h"
#include "weights/encoding.h"

namespace ortolan::impl::onnx {
namespace {

constexpr TypeSet kFloat6s = TypeSet(ElementType::Float6E2M3) | ElementType::Float6E3M2;

/// Keeps the error of a bad tensor for whatever uses it.
NamedConstant constant_or_fault(const TensorProto& elements, const std::vector<int64_t>& dims,
                                FunctionRef<ConstantPtr()> make) {
  const std::string_view name = elements.name;
  try {
    return {std::string(name), make(), nullptr, elements.type_code, dims};
  } catch (const Error& error) {
    // A bad shape in a file is the model's fault, not that of a call.
    const ErrorCode code = error.code() == ErrorCode::InvalidArgument ? ErrorCode::InvalidGraph : error.code();
    const Error fault(code, format("{}: {}", name.empty() ? "a tensor" : format("tensor '{}'", name), error.what()));
    if (code == ErrorCode::OutOfMemory || code == ErrorCode::Cancelled) throw Error(fault);
    return {std::string(name), nullptr, std::make_exception_ptr(fault), elements.type_code, dims};
  }
}

void check_length(ElementType type, const Shape& shape, size_t found, int64_t needed, const char* unit) {
  if (std::cmp_equal(found, needed)) return;
  invalid_graph("{}{} needs {} {}, but the model gives {}. Download or export the model again.", type, shape, needed,
                unit, found);
}

ConstantPtr borrow(ElementType type, const Shape& shape, Stored stored) {
  check_length(type, shape, stored.bytes.size(), stored_size(type, element_count(shape)), "bytes");
  return std::make_shared<const Constant>(type, shape, stored.bytes, std::move(stored.file));
}

ConstantPtr copy(ElementType type, const Shape& shape, std::string_view bytes) {
  ConstantPtr constant = borrow(type, shape, {bytes});
  constant->detach();
  return constant;
}

ConstantPtr from_strings(const Shape& shape, const std::vector<std::string_view>& strings) {
  check_length(ElementType::String, shape, strings.size(), element_count(shape), "strings");
  const Tensor tensor = Tensor::allocate(ElementType::String, shape);
  ElementWriter<std::string> writer(tensor);
  for (size_t i = 0; i < strings.size(); ++i) writer.set(tensor.mutable_data<std::string>()[i], strings[i]);
  return std::make_shared<const Constant>(tensor);
}

/// Each integer holds the bits of one element, or one byte's worth of 2- or 4-bit elements.
ConstantPtr from_integers(ElementType type, const Shape& shape, const std::vector<int64_t>& integers) {
  const auto width = std::min(static_cast<size_t>(element_size(type)), sizeof(int64_t));
  std::string bytes;
  bytes.reserve(integers.size() * width);
  for (const int64_t& integer : integers) bytes.append(reinterpret_cast<const char*>(&integer), width);
  if (!kFloat6s.contains(type)) return copy(type, shape, bytes);

  check_length(type, shape, bytes.size(), element_count(shape), "numbers");
  const Tensor tensor = Tensor::allocate(type, shape);
  std::ranges::transform(bytes, tensor.mutable_data<char>(), [](char bits) { return static_cast<char>(bits & 0x3f); });
  return std::make_shared<const Constant>(tensor);
}

/// The row-major position of a sparse tensor's value, from one linear index or from one index for each axis.
int64_t sparse_position(const Tensor& indices, int64_t value, const Shape& bounds) {
  int64_t position = 0;
  for (int axis = 0; axis < bounds.size(); ++axis) {
    const int64_t index = indices.integer_at(value * bounds.size() + axis);
    if (index < 0 || index >= bounds[axis]) {
      invalid_graph("its sparse index {} is outside 0..{}. Export the model again.", index, bounds[axis] - 1);
    }
    position = position * bounds[axis] + index;
  }
  return position;
}

Tensor make_dense(const Tensor& values, const Tensor& indices, const Shape& shape) {
  const int64_t count = values.size();
  const bool linear = indices.shape() == Shape{count};
  if (!kSignedIntegers.contains(indices.type()) || (!linear && indices.shape() != Shape{count, shape.size()})) {
    invalid_graph("its sparse indices are {}{}, but must be int64[{}] or int64[{}, {}]. Export the model again.",
                  indices.type(), indices.shape(), count, count, shape.size());
  }
  Tensor dense = Tensor::allocate(values.type(), shape);
  const bool strings = values.type() == ElementType::String;
  if (!strings) std::fill_n(dense.mutable_data(), dense.byte_size(), std::byte{0});
  const Shape bounds = linear ? Shape{dense.size()} : shape;
  const int64_t width = element_size(values.type());
  for (int64_t i = 0; i < count; ++i) {
    const int64_t position = sparse_position(indices, i, bounds);
    if (strings) {
      ElementWriter<std::string>(dense).set(dense.mutable_data<std::string>()[position], values.data<std::string>()[i]);
    } else {
      std::copy_n(values.data() + i * width, width, dense.mutable_data() + position * width);
    }
  }
  return dense;
}

}  // namespace

TensorProto parse_tensor(const Message& message) {
  // clang-format off
  enum : uint8_t { Sizes = 1, Type = 2, Floats = 4, Int32s = 5, Strings = 6, Int64s = 7, Name = 8, Raw = 9,
                   Doubles = 10, UInt64s = 11, External = 13, Location = 14 };
  // clang-format on
  TensorProto tensor;
  std::string_view raw;
  for (FieldReader field(message); field.next();) {
    switch (field.number()) {
      case Sizes: field.append_to(tensor.dims); break;
      case Type: tensor.type_code = field.integer(); break;
      case Floats: tensor.pieces.push_back(field.fixed_width(sizeof(float))); break;
      case Doubles: tensor.pieces.push_back(field.fixed_width(sizeof(double))); break;
      case Int32s:
      case Int64s:
      case UInt64s: field.append_to(tensor.integers); break;
      case Strings: tensor.strings.push_back(field.bytes()); break;
      case Name: tensor.name = field.bytes(); break;
      case Raw: raw = field.bytes(); break;
      case External: tensor.external.push_back(parse_entry(field.bytes())); break;
      case Location: tensor.is_external = field.integer() == 1; break;
      default: break;
    }
  }
  if (!raw.empty()) tensor.pieces.assign(1, raw);
  return tensor;
}

SparseTensorProto parse_sparse_tensor(const Message& message) {
  enum : uint8_t { Values = 1, Indices = 2, Sizes = 3 };
  SparseTensorProto tensor;
  Message values;
  Message indices;
  for (FieldReader field(message); field.next();) {
    if (field.number() == Values) values.merge(field.bytes());
    if (field.number() == Indices) indices.merge(field.bytes());
    if (field.number() == Sizes) field.append_to(tensor.dims);
  }
  tensor.values = parse_tensor(values);
  if (!indices.empty()) tensor.indices = parse_tensor(indices);
  return tensor;
}

NamedConstant TensorReader::read(const TensorProto& tensor) {
  NamedConstant named = constant_or_fault(tensor, tensor.dims, [&] { return make_constant(tensor); });
  // Reading a tensor's description has mapped the pages around it.
  const std::string_view nearby = tensor.name.empty() && !tensor.pieces.empty() ? tensor.pieces[0] : tensor.name;
  if (!nearby.empty()) ByteRange{nearby.substr(0, 1), file_.get()}.evict();
  return named;
}

NamedConstant TensorReader::read(const SparseTensorProto& tensor) {
  return constant_or_fault(tensor.values, tensor.dims, [&] { return make_constant(tensor); });
}

ConstantPtr TensorReader::make_constant(const TensorProto& tensor) {
  if (tensor.type_code == 0) invalid_graph("it has no element type. Export the model again.");
  const ElementType type = types_->element_type(tensor.type_code);
  if (type == ElementType::Undefined) return nullptr;
  const Shape shape(tensor.dims);
  if (type == ElementType::String) return from_strings(shape, tensor.strings);
  if (tensor.is_external) {
    const auto needed = static_cast<size_t>(stored_size(type, element_count(shape)));
    return borrow(type, shape, external_.find(tensor.external, needed));
  }
  if (tensor.pieces.empty()) return from_integers(type, shape, tensor.integers);
  if (tensor.pieces.size() == 1) return borrow(type, shape, {tensor.pieces[0], file_});
  std::string joined;
  for (const std::string_view piece : tensor.pieces) joined += piece;
  return copy(type, shape, joined);
}

ConstantPtr TensorReader::make_constant(const SparseTensorProto& tensor) {
  const ConstantPtr values = make_constant(tensor.values);
  const ConstantPtr indices = tensor.indices ? make_constant(*tensor.indices) : nullptr;
  if (!values || (tensor.indices && !indices)) return nullptr;
  const Shape shape(tensor.dims);
  const int64_t total =
      checked_add(sparse_bytes_, checked_multiply(element_count(shape), element_size(values->type())));
  if (total > kMaxSparseBytes) {
    fail(
        ErrorCode::NotImplemented,
        "with its shape {}, the sparse tensors take {} bytes when dense, past Ortolan's limit of {}. Store them dense.",
        shape, total, kMaxSparseBytes);
  }
  sparse_bytes_ = total;
  const Tensor positions = indices ? indices->read() : Tensor::allocate(ElementType::Int64, {0});
  return std::make_shared<const Constant>(make_dense(values->read(), positions, shape));
}

}  // namespace ortolan::impl::onnx
