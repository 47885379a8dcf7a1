#pragma once

#include <gtest/gtest.h>

#include <string_view>
#include <vector>

#include "ortolan/ortolan.h"

namespace ortolan::testing {

template <class T>
std::vector<T> elements_of(const Value& tensor) {
  const std::span<const T> elements = tensor.elements<const T>();
  return {elements.begin(), elements.end()};
}

/// Whether `action` throws an `Error` with this code, whose message holds `text`.
template <class Action>
::testing::AssertionResult fails(ErrorCode code, std::string_view text, const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    const bool matches = error.code() == code && std::string_view(error.what()).find(text) != std::string_view::npos;
    return ::testing::AssertionResult(matches) << "code " << static_cast<int>(error.code()) << ": " << error.what();
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace ortolan::testing
