#pragma once

#include <string>
#include <string_view>

#include "ir/model.h"

namespace ortolan::impl::onnx {

/// The model's large constants stay in the mapped file, and in the external files beside it, until they are detached.
ir::Model load_file(const std::string& path);

/// The model's large constants borrow from `bytes` until they are detached. External data is an error.
ir::Model load_bytes(std::string_view bytes);

}  // namespace ortolan::impl::onnx
