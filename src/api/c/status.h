#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "ortolan/c_api.h"
#include "ortolan/error.h"

namespace ortolan::api::c {

/// For the exception that is being handled.
OrtolanStatus* current_status() noexcept;

/// Runs the body of a C function, and lets no exception out.
template <class Body>
OrtolanStatus* guarded(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return current_status();
  }
}

[[noreturn]] void refuse(std::string message);
[[noreturn]] void refuse_null(const char* parameter);

template <class T>
T* required(T* pointer, const char* parameter) {
  if (pointer == nullptr) refuse_null(parameter);
  return pointer;
}

template <class T>
std::span<T> array(T* items, std::size_t count, const char* parameter) {
  return {count > 0 ? required(items, parameter) : items, count};
}

}  // namespace ortolan::api::c
