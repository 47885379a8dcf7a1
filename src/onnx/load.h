#pragma once

#include <string>
#include <string_view>

#include "ir/model.h"

namespace ortolan::impl::onnx {

/// Whether nodes get the types that the model declares for their outputs. Only custom operators have a use for them.
enum class ValueInfo : uint8_t { Skip, Read };

// Both take an ONNX model or a .ort one, which they tell apart by the bytes.

/// The model's large constants stay in the mapped file, and in its external files, until they are detached.
/// Those lie in `data_folder`, or beside the model if that is empty.
ir::Model load_file(const std::string& path, ValueInfo value_info = ValueInfo::Skip,
                    const std::string& data_folder = {});

/// The model's large constants borrow from `bytes` until they are detached. External data needs a `data_folder`.
ir::Model load_bytes(std::string_view bytes, ValueInfo value_info = ValueInfo::Skip,
                     const std::string& data_folder = {});

}  // namespace ortolan::impl::onnx
