#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <utility>

// On Windows, a library's C++ interface serves only its own compiler, so the DLL has the C interface alone.
#ifdef _WIN32
#define ORTOLAN_API
#else
#define ORTOLAN_API __attribute__((visibility("default")))
#endif

namespace ortolan {

enum class ErrorCode : std::uint8_t {
  InvalidArgument = 1,  ///< An input's name, type, shape or contents do not suit the model.
  NoSuchFile,           ///< A model or its external data cannot be opened.
  InvalidProtobuf,      ///< The bytes are not an ONNX model.
  InvalidGraph,         ///< The model breaks ONNX's rules, or uses an unknown operator.
  NotImplemented,       ///< The model is valid, but needs something that Ortolan lacks.
  OutOfMemory,
  Cancelled,
  Internal,        ///< A fault in Ortolan itself.
  OperatorFailed,  ///< A custom operator threw, or gave what it should not.
};

/// The one exception that Ortolan throws. Its message says what failed, why, and how to mend it.
class ORTOLAN_API Error : public std::exception {
 public:
  Error(ErrorCode code, std::string message, std::exception_ptr cause = nullptr)
      : code_(code), message_(std::move(message)), cause_(std::move(cause)) {}

  ErrorCode code() const noexcept { return code_; }
  const char* what() const noexcept override { return message_.c_str(); }
  /// What a custom operator threw, if that is what failed.
  const std::exception_ptr& cause() const noexcept { return cause_; }

 private:
  ErrorCode code_;
  std::string message_;
  std::exception_ptr cause_;
};

}  // namespace ortolan
