#pragma once

// ONNX Runtime's own format, which holds an ONNX model in FlatBuffers tables.

#include <string_view>

#include "onnx/messages.h"

namespace ortolan::impl::onnx {

bool is_ort_format(std::string_view bytes);

/// Like `parse_model`. It leaves out what the file says of ONNX Runtime's kernels and optimisations.
ModelProto parse_ort_model(const Stored& model, Origin origin, bool reads_value_info);

}  // namespace ortolan::impl::onnx
