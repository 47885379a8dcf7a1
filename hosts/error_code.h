#pragma once

#include <onnxruntime_c_api.h>

#include "ortolan/error.h"

namespace ortolan::hosts {

/// The code that ONNX Runtime gives to such an error.
inline OrtErrorCode code_of(const Error& error) {
  switch (error.code()) {
    case ErrorCode::InvalidArgument: return ORT_INVALID_ARGUMENT;
    case ErrorCode::NoSuchFile: return ORT_NO_SUCHFILE;
    case ErrorCode::InvalidProtobuf: return ORT_INVALID_PROTOBUF;
    case ErrorCode::InvalidGraph: return ORT_INVALID_GRAPH;
    case ErrorCode::NotImplemented: return ORT_NOT_IMPLEMENTED;
    default: return ORT_FAIL;
  }
}

}  // namespace ortolan::hosts
