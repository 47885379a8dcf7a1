#include "types.h"

#include <algorithm>

#include "element_code.h"
#include "table.h"
#include "value.h"

namespace ortolan::library {
namespace {

using TensorInfo = OrtTensorTypeAndShapeInfo;

std::shared_ptr<const OrtTypeInfo> shared(OrtTypeInfo type) { return std::make_shared<OrtTypeInfo>(std::move(type)); }

TensorInfo describe_tensor(const Value& tensor) {
  return {hosts::code_of(tensor.type()), true, {tensor.shape().begin(), tensor.shape().end()}};
}

OrtTypeInfo describe_value(const Value& value) {
  const OrtTypeInfo element{TensorInfo{hosts::code_of(value.type())}};
  switch (value.kind()) {
    case Value::Kind::Tensor: return {describe_tensor(value)};
    case Value::Kind::Map: return {OrtMapTypeInfo{hosts::code_of(value.keys().type()), shared(element)}};
    case Value::Kind::Sequence: {
      const bool of_maps = !value.items().empty() && value.items()[0].kind() == Value::Kind::Map;
      return {OrtSequenceTypeInfo{shared(of_maps ? describe_value(value.items()[0]) : element)}};
    }
    default: return {};
  }
}

ONNXType kind_of(const OrtTypeInfo& type) {
  constexpr ONNXType kKinds[] = {ONNX_TYPE_UNKNOWN, ONNX_TYPE_TENSOR, ONNX_TYPE_SEQUENCE, ONNX_TYPE_MAP,
                                 ONNX_TYPE_OPTIONAL};
  return kKinds[type.of.index()];
}

/// Null for a type of another kind.
template <class Info>
const Info* cast(const OrtTypeInfo& type) {
  return std::get_if<Info>(&type.of);
}

template <class Info>
OrtTypeInfo* new_item_type(const Info& info) {
  return new OrtTypeInfo(*info.item);
}

size_t element_count(const TensorInfo& info) {
  if (std::ranges::any_of(info.sizes, [](int64_t size) { return size < 0; })) return SIZE_MAX;
  int64_t count = 1;
  for (const int64_t size : info.sizes) {
    if (__builtin_mul_overflow(count, size, &count)) invalid_argument("the shape has over 2^63 elements. Reduce it.");
  }
  return count;
}

void get_sizes(const TensorInfo& info, int64_t* sizes, size_t room) {
  const size_t count = std::min(room, info.sizes.size());
  std::copy_n(info.sizes.begin(), count, array_of(sizes, count, "the array for the sizes").begin());
}

void get_names(const TensorInfo& info, const char** names, size_t room) {
  const std::span axes = array_of(names, std::min(room, info.sizes.size()), "the array for the names");
  for (size_t i = 0; i < axes.size(); ++i) axes[i] = i < info.names.size() ? info.names[i].c_str() : "";
}

void set_sizes(TensorInfo& info, const int64_t* sizes, size_t count) {
  const std::span axes = array_of(sizes, count, "the array of sizes");
  for (const int64_t size : axes) {
    if (size < -1) invalid_argument("an axis has size ", size, ". Give -1 for one of no fixed size.");
  }
  info.has_shape = true;
  info.sizes.assign(axes.begin(), axes.end());
}

void set_names(TensorInfo& info, const char** names, size_t count) {
  info.names.clear();
  for (const char* name : array_of(names, count, "the array of names")) {
    info.names.emplace_back(required(name, "the name of an axis"));
  }
  info.has_shape = true;
  if (info.sizes.size() < count) info.sizes.resize(count, -1);
}

void define_tensor_info(Table& table) {
  table.define<&OrtApi::CreateTensorTypeAndShapeInfo>(create<TensorInfo>);
  table.define<&OrtApi::ReleaseTensorTypeAndShapeInfo>(destroy<TensorInfo>);
  table.define<&OrtApi::GetTensorTypeAndShape>(
      [](const OrtValue& value) { return new TensorInfo(describe_tensor(tensor_of(value))); });
  table.define<&OrtApi::GetTensorElementType>([](const TensorInfo& info) { return info.element; });
  table.define<&OrtApi::SetTensorElementType>(
      [](TensorInfo& info, ONNXTensorElementDataType element) { info.element = element; });
  table.define<&OrtApi::TensorTypeAndShape_HasShape>([](const TensorInfo& info) { return info.has_shape; });
  table.define<&OrtApi::GetDimensionsCount>([](const TensorInfo& info) { return info.sizes.size(); });
  table.define<&OrtApi::GetTensorShapeElementCount>(element_count);
  table.define<&OrtApi::GetDimensions>(get_sizes);
  table.define<&OrtApi::SetDimensions>(set_sizes);
  table.define<&OrtApi::GetSymbolicDimensions>(get_names);
  table.define<&OrtApi::SetSymbolicDimensions>(set_names);
}

}  // namespace

TensorInfo describe_tensor(const Type& type) {
  TensorInfo info{hosts::code_of(type.element), type.shape.has_value()};
  if (!type.shape) return info;
  for (const Dimension& axis : *type.shape) {
    info.sizes.push_back(axis.size.value_or(-1));
    info.names.push_back(axis.name);
  }
  return info;
}

OrtTypeInfo describe(const Type& type) {
  switch (type.kind) {
    case Type::Kind::Tensor: return {describe_tensor(type)};
    case Type::Kind::Sequence: return {OrtSequenceTypeInfo{shared(describe(*type.item))}};
    case Type::Kind::Map: return {OrtMapTypeInfo{hosts::code_of(type.element), shared(describe(*type.item))}};
    case Type::Kind::Optional: return {OrtOptionalTypeInfo{shared(describe(*type.item))}};
    default: return {};
  }
}

void define_types(Table& table) {
  define_tensor_info(table);
  table.define<&OrtApi::GetTypeInfo>([](const OrtValue& value) { return new OrtTypeInfo(describe_value(value.held)); });
  table.define<&OrtApi::ReleaseTypeInfo>(destroy<OrtTypeInfo>);
  table.define<&OrtApi::GetOnnxTypeFromTypeInfo>(kind_of);
  // Ortolan does not read a model's denotations, so no type has one.
  table.define<&OrtApi::GetDenotationFromTypeInfo>([](const OrtTypeInfo&, const char*& denotation) {
    denotation = "";
    return size_t{0};
  });

  table.define<&OrtApi::CastTypeInfoToTensorInfo>(cast<TensorInfo>);
  table.define<&OrtApi::CastTypeInfoToSequenceTypeInfo>(cast<OrtSequenceTypeInfo>);
  table.define<&OrtApi::CastTypeInfoToMapTypeInfo>(cast<OrtMapTypeInfo>);
  table.define<&OrtApi::CastTypeInfoToOptionalTypeInfo>(cast<OrtOptionalTypeInfo>);
  table.define<&OrtApi::GetSequenceElementType>(new_item_type<OrtSequenceTypeInfo>);
  table.define<&OrtApi::GetMapValueType>(new_item_type<OrtMapTypeInfo>);
  table.define<&OrtApi::GetOptionalContainedTypeInfo>(new_item_type<OrtOptionalTypeInfo>);
  table.define<&OrtApi::GetMapKeyType>([](const OrtMapTypeInfo& info) { return info.key; });
}

}  // namespace ortolan::library
