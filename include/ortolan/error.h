#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <utility>

#define ORTOLAN_API __attribute__((visibility("default")))

namespace ortolan {

enum class ErrorCode : std::uint8_t {
  InvalidArgument = 1,  ///< An input's name, type, shape or contents do not suit the model.
  NoSuchFile,           ///< A model or its external data cannot be opened.
  InvalidProtobuf,      ///< The bytes are not an ONNX model.
  InvalidGraph,         ///< The model breaks ONNX's rules, or uses an unknown operator.
  NotImplemented,       ///< The model is valid, but needs something that Ortolan lacks.
  OutOfMemory,
  Cancelled,
  Internal,  ///< A fault in Ortolan itself.
};

/// The one exception that Ortolan throws. Its message says what failed, why, and how to mend it.
class ORTOLAN_API Error : public std::exception {
 public:
  Error(ErrorCode code, std::string message) : code_(code), message_(std::move(message)) {}

  ErrorCode code() const noexcept { return code_; }
  const char* what() const noexcept override { return message_.c_str(); }

 private:
  ErrorCode code_;
  std::string message_;
};

}  // namespace ortolan
