#pragma once

#include <string>
#include <string_view>

#include "ir/model.h"

namespace ortolan::impl::onnx {

/// Whether nodes get the types that the model declares for their outputs. Only custom operators have a use for them.
enum class ValueInfo : uint8_t { Skip, Read };

/// The model's large constants stay in the mapped file, and in the external files beside it, until they are detached.
ir::Model load_file(const std::string& path, ValueInfo value_info = ValueInfo::Skip);

/// The model's large constants borrow from `bytes` until they are detached. External data is an error.
ir::Model load_bytes(std::string_view bytes, ValueInfo value_info = ValueInfo::Skip);

}  // namespace ortolan::impl::onnx
