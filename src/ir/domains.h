#pragma once

#include <string_view>

namespace ortolan::impl {

/// The loader spells "ai.onnx" this way too.
inline constexpr std::string_view kOnnxDomain;
inline constexpr std::string_view kMlDomain = "ai.onnx.ml";
inline constexpr std::string_view kPreviewDomain = "ai.onnx.preview";
inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";
/// The operators that passes write. A model may not use them.
inline constexpr std::string_view kFusedDomain = "ortolan";

/// The newest opset of ai.onnx that Ortolan knows.
inline constexpr int kNewestOpset = 29;

}  // namespace ortolan::impl
