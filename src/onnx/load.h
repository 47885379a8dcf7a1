#pragma once

#include <string>
#include <string_view>

#include "ir/model.h"
#include "onnx/external_data.h"

namespace ortolan::impl::onnx {

/// Whether nodes get the types that the model declares for their outputs. Only custom operators have a use for them.
enum class ValueInfo : uint8_t { Skip, Read };

// Both take an ONNX model or a .ort one, which they tell apart by the bytes.

/// The model's large constants stay in the mapped file, and in its external files, until they are detached.
/// `path` becomes the origin's `model_path`.
ir::Model load_file(const std::string& path, ValueInfo value_info = ValueInfo::Skip, Origin origin = {});

/// The model's large constants borrow from `bytes` until they are detached.
ir::Model load_bytes(std::string_view bytes, ValueInfo value_info = ValueInfo::Skip, const Origin& origin = {});

}  // namespace ortolan::impl::onnx
