#pragma once

#include <string_view>

namespace ortolan::impl {

inline constexpr std::string_view kOnnxDomain;
inline constexpr std::string_view kMlDomain = "ai.onnx.ml";
inline constexpr std::string_view kPreviewDomain = "ai.onnx.preview";
inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";
/// The operators that passes write. A model may not use them.
inline constexpr std::string_view kFusedDomain = "ortolan";

/// What identifies an operator, but for its opset. A type alone is of the standard domain.
struct OperatorName {
  constexpr OperatorName(const char* its_type, std::string_view its_domain = kOnnxDomain)
      : type(its_type), domain(its_domain) {}

  std::string_view type;
  std::string_view domain;
};

constexpr OperatorName microsoft(const char* type) { return {type, kMicrosoftDomain}; }

/// The standard domain has two spellings. Graphs hold the empty one, and people read the other.
constexpr std::string_view normal_domain(std::string_view domain) { return domain == "ai.onnx" ? kOnnxDomain : domain; }
constexpr std::string_view readable_domain(std::string_view domain) { return domain.empty() ? "ai.onnx" : domain; }

/// The newest opset of ai.onnx that Ortolan knows.
inline constexpr int kNewestOpset = 29;

}  // namespace ortolan::impl
