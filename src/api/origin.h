#pragma once

#include "onnx/external_data.h"
#include "ortolan/session.h"

namespace ortolan::api {

/// Where the options say that a model's weights are. It borrows from them, serves one load, and has no `model_path`.
impl::onnx::Origin origin_of(const SessionOptions& options);

}  // namespace ortolan::api
