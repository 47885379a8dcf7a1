#pragma once

#include <string_view>

namespace ortolan::impl::onnx {

/// For bytes that failed to parse: if they are something that people often mistake for an ONNX model, what they are
/// and what to do about it. Otherwise empty.
std::string_view explain_other_format(std::string_view bytes);

}  // namespace ortolan::impl::onnx
