#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "ortolan/type.h"

struct OrtTensorTypeAndShapeInfo {
  ONNXTensorElementDataType element = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  bool has_shape = false;
  /// -1 for an axis of no fixed size.
  std::vector<int64_t> sizes;
  /// Axes past its end have none.
  std::vector<std::string> names;
};

struct OrtSequenceTypeInfo {
  std::shared_ptr<const OrtTypeInfo> item;
};

struct OrtMapTypeInfo {
  ONNXTensorElementDataType key;
  std::shared_ptr<const OrtTypeInfo> item;
};

struct OrtOptionalTypeInfo {
  std::shared_ptr<const OrtTypeInfo> item;
};

struct OrtTypeInfo {
  std::variant<std::monostate, OrtTensorTypeAndShapeInfo, OrtSequenceTypeInfo, OrtMapTypeInfo, OrtOptionalTypeInfo> of;
};

namespace ortolan::library {

OrtTypeInfo describe(const Type& type);
OrtTensorTypeAndShapeInfo describe_tensor(const Type& type);

}  // namespace ortolan::library
