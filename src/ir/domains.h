#pragma once

#include <string_view>

namespace ortolan::impl {

inline constexpr std::string_view kOnnxDomain;
inline constexpr std::string_view kMlDomain = "ai.onnx.ml";
inline constexpr std::string_view kPreviewDomain = "ai.onnx.preview";
inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";
/// The operators that passes write. A model may not use them.
inline constexpr std::string_view kFusedDomain = "ortolan";

/// The standard domain has two spellings. Graphs hold the empty one, and people read the other.
constexpr std::string_view normal_domain(std::string_view domain) { return domain == "ai.onnx" ? kOnnxDomain : domain; }
constexpr std::string_view readable_domain(std::string_view domain) { return domain.empty() ? "ai.onnx" : domain; }

/// The newest opset of ai.onnx that Ortolan knows.
inline constexpr int kNewestOpset = 29;

}  // namespace ortolan::impl
