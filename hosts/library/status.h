#pragma once

#include <onnxruntime_c_api.h>

#include <algorithm>
#include <concepts>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "ortolan/error.h"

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

void release(OrtStatus* status);

/// Releases what a function of the program's has returned, and throws its message unless that is success.
void throw_if_failed(OrtStatus* status, ErrorCode code, std::string_view context);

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

/// For an entry that takes a buffer with its length, and gives back the length needed. A null buffer only asks for
/// that.
template <class T>
void copy_out(std::span<const T> items, T* buffer, size_t& length) {
  const size_t room = std::exchange(length, items.size());
  if (buffer == nullptr) return;
  if (room < length) invalid_argument("the buffer has room for ", room, ". Give it room for ", length, ".");
  std::ranges::copy(items, buffer);
}

/// With the closing null character.
inline void copy_out(const std::string& text, char* buffer, size_t& length) {
  copy_out(std::span(text.c_str(), text.size() + 1), buffer, length);
}

template <class Items>
auto& item_at(Items& items, size_t index) {
  if (index >= items.size()) invalid_argument("index ", index, " is out of range. Keep it below ", items.size(), ".");
  return items[index];
}

}  // namespace ortolan::library
