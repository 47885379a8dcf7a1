#pragma once

#include <onnxruntime_c_api.h>

#include <algorithm>
#include <array>
#include <optional>

#include "ortolan/element_type.h"

namespace ortolan::hosts {

/// ONNX Runtime numbers the types as ONNX does up to the 4-bit float, and then has these.
inline constexpr std::array kLaterTypes{ElementType::UInt2, ElementType::Int2, ElementType::Float8E8M0};
inline constexpr int kFirstLaterCode = ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2;

/// None for a code that is not known here.
inline std::optional<ElementType> type_of_code(int code) {
  if (code < 0 || code >= kFirstLaterCode + std::ssize(kLaterTypes)) return std::nullopt;
  return code < kFirstLaterCode ? static_cast<ElementType>(code) : kLaterTypes[code - kFirstLaterCode];
}

inline ONNXTensorElementDataType code_of(ElementType type) {
  const auto* const later = std::ranges::find(kLaterTypes, type);
  if (later == kLaterTypes.end()) return static_cast<ONNXTensorElementDataType>(type);
  return static_cast<ONNXTensorElementDataType>(kFirstLaterCode + (later - kLaterTypes.begin()));
}

}  // namespace ortolan::hosts
