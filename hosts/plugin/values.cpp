#include "values.h"

#include <optional>
#include <span>
#include <string>

#include "base/error.h"
#include "compute/copy/copy.h"
#include "element_code.h"
#include "weights/encoding.h"

namespace ortolan::impl::plugin {
namespace {

using Kind = ir::DeclaredType::Kind;

ElementType element_type(ONNXTensorElementDataType type) {
  if (const std::optional<ElementType> known = hosts::type_of_code(type)) return *known;
  fail(ErrorCode::NotImplemented, "ONNX Runtime's element type {} is newer than this plugin. Upgrade Ortolan.",
       static_cast<int>(type));
}

ir::DeclaredType tensor_type(Ort ort, const OrtTensorTypeAndShapeInfo* info) {
  ir::DeclaredType type{Kind::Tensor, element_type(ort.get(&OrtApi::GetTensorElementType, info))};
  if (!ort->TensorTypeAndShape_HasShape(info)) return type;
  const auto sizes = ort.list(&OrtApi::GetDimensionsCount, &OrtApi::GetDimensions, info);
  const auto names = ort.list(&OrtApi::GetDimensionsCount, &OrtApi::GetSymbolicDimensions, info);
  type.dims.emplace();
  for (size_t i = 0; i < sizes.size(); ++i)
    type.dims->push_back(sizes[i] >= 0 ? ir::DeclaredDim{.size = sizes[i]} : ir::DeclaredDim{.name = names[i]});
  return type;
}

ir::DeclaredType type_of(Ort ort, const OrtTypeInfo* info) {
  const auto item = [&](OrtTypeInfo* made) {
    const Owned<OrtTypeInfo> owned(made, ort->ReleaseTypeInfo);
    return std::make_shared<const ir::DeclaredType>(type_of(ort, made));
  };
  switch (ort.get(&OrtApi::GetOnnxTypeFromTypeInfo, info)) {
    case ONNX_TYPE_UNKNOWN: return {};
    case ONNX_TYPE_TENSOR: return tensor_type(ort, ort.get(&OrtApi::CastTypeInfoToTensorInfo, info));
    case ONNX_TYPE_SEQUENCE: {
      const OrtSequenceTypeInfo* sequence = ort.get(&OrtApi::CastTypeInfoToSequenceTypeInfo, info);
      return {.kind = Kind::Sequence, .item = item(ort.get(&OrtApi::GetSequenceElementType, sequence))};
    }
    case ONNX_TYPE_MAP: {
      const OrtMapTypeInfo* map = ort.get(&OrtApi::CastTypeInfoToMapTypeInfo, info);
      return {.kind = Kind::Map,
              .element = element_type(ort.get(&OrtApi::GetMapKeyType, map)),
              .item = item(ort.get(&OrtApi::GetMapValueType, map))};
    }
    case ONNX_TYPE_OPTIONAL: {
      const OrtOptionalTypeInfo* optional = ort.get(&OrtApi::CastTypeInfoToOptionalTypeInfo, info);
      return {.kind = Kind::Optional, .item = item(ort.get(&OrtApi::GetOptionalContainedTypeInfo, optional))};
    }
    default: fail(ErrorCode::NotImplemented, "Ortolan has no sparse tensors or opaque values.");
  }
}

/// The type, the shape and the address of the host's elements, whatever their form.
Tensor layout_of(Ort ort, const OrtValue* tensor) {
  ONNXTensorElementDataType type{};
  const int64_t* sizes = nullptr;
  size_t rank = 0;
  ort.check(ort->GetTensorElementTypeAndShapeDataReference(tensor, &type, &sizes, &rank));
  const Shape shape(std::span(sizes, rank));
  // An empty tensor has no address, which for Ortolan would mean a packed weight.
  static constexpr std::max_align_t kNoElements{};
  const void* data = ort.get(&OrtApi::GetTensorData, tensor);
  return {element_type(type), shape, data != nullptr ? data : &kNoElements};
}

Tensor copy_strings(Ort ort, const OrtValue* tensor, const Shape& shape) {
  Tensor copy = Tensor::allocate(ElementType::String, shape);
  size_t index = 0;
  for (std::string& text : copy.mutable_span<std::string>()) {
    text.resize(ort.get(&OrtApi::GetStringTensorElementLength, tensor, index));
    ort.check(ort->GetStringTensorElement(tensor, text.size(), index++, text.data()));
  }
  return copy;
}

}  // namespace

ir::DeclaredType declared_type(Ort ort, const OrtValueInfo* value) {
  const OrtTypeInfo* info = nullptr;
  // A value without a type is an error to the host.
  const Owned<OrtStatus> untyped(ort->GetValueInfoTypeInfo(value, &info), ort->ReleaseStatus);
  return untyped || info == nullptr ? ir::DeclaredType() : type_of(ort, info);
}

bool can_cross(const ir::DeclaredType& type) {
  return type.kind == Kind::Tensor && (kAllTypes - kSubByteFloats - kSubByteIntegers).contains(type.element) &&
         (!type.dims || std::ssize(*type.dims) <= kMaxRank);
}

Tensor view_of(Ort ort, const OrtValue* tensor) {
  Tensor view = layout_of(ort, tensor);
  return view.type() == ElementType::String ? copy_strings(ort, tensor, view.shape()) : view;
}

void copy_to_host(Ort ort, const Tensor& from, OrtValue* to, const Threads& threads) {
  if (from.type() != ElementType::String) return compute::copy(from, view_of(ort, to), threads);
  size_t index = 0;
  for (const std::string& text : from.span<std::string>())
    text.copy(ort.get(&OrtApi::GetResizedStringTensorElementBuffer, to, index++, text.size()), text.size());
}

ConstantPtr borrow_constant(Ort ort, const OrtValue* tensor) {
  const Tensor view = layout_of(ort, tensor);
  if (view.type() == ElementType::String) return std::make_shared<Constant>(view_of(ort, tensor));
  const std::string_view stored(view.data<char>(), stored_size(view.type(), view.size()));
  return std::make_shared<Constant>(view.type(), view.shape(), stored, nullptr);
}

}  // namespace ortolan::impl::plugin
