#pragma once

#include <onnxruntime_c_api.h>

#include <concepts>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

struct OrtStatus {
  OrtErrorCode code;
  std::string message;
};

namespace ortolan::library {

/// An error found by this library and not by the engine, with the code that ONNX Runtime gives it.
struct Failure : std::runtime_error {
  Failure(OrtErrorCode code, const std::string& message) : std::runtime_error(message), code(code) {}

  OrtErrorCode code;
};

inline void append(std::string& text, std::string_view part) { text += part; }
void append(std::string& text, std::integral auto number) { text += std::to_string(number); }

/// Strings and integers, end to end.
template <class... Parts>
std::string concatenate(const Parts&... parts) {
  std::string text;
  (append(text, parts), ...);
  return text;
}

template <class... Parts>
[[noreturn, gnu::cold]] void fail(OrtErrorCode code, const Parts&... parts) {
  throw Failure(code, concatenate(parts...));
}

template <class... Parts>
[[noreturn, gnu::cold]] void invalid_argument(const Parts&... parts) {
  fail(ORT_INVALID_ARGUMENT, parts...);
}

/// The status for the exception that is being handled, with the entry's name before its message.
OrtStatus* current_status(const char* entry) noexcept;

/// Writes that status to stderr, for an entry that cannot return one.
void print_current_status(const char* entry) noexcept;

[[noreturn]] void fail_for_null(const char* what);

template <class T>
T* required(T* pointer, const char* what) {
  if (pointer == nullptr) fail_for_null(what);
  return pointer;
}

/// An array from the caller, which may be null only if it is empty.
template <class T>
std::span<T> array_of(T* items, size_t count, const char* what) {
  return {count == 0 ? items : required(items, what), count};
}

}  // namespace ortolan::library
