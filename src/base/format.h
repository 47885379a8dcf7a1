#pragma once

#include <string>
#include <utility>

// Only {fmt}'s light header; format.cpp compiles the rest once.
#if __has_include(<fmt/base.h>)
#include <fmt/base.h>
#else
#include <fmt/core.h>
#endif

namespace ortolan::impl {
namespace detail {

// Hides the overloads of outer namespaces, to which a plain number would convert.
void to_string() = delete;

template <class T>
decltype(auto) printable(const T& value) {
  if constexpr (requires { to_string(value); }) {
    return to_string(value);
  } else {
    return value;
  }
}

template <class Checked>
fmt::string_view text_of(const Checked& pattern) {
#if FMT_VERSION >= 100000
  return pattern.get();
#else
  return pattern;
#endif
}

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

template <class... Args>
std::string format_printable(fmt::string_view pattern, const Args&... args) {
  return format_arguments(pattern, fmt::make_format_args(args...));
}

}  // namespace detail

template <class... Args>
using Pattern = fmt::format_string<decltype(detail::printable(std::declval<const Args&>()))...>;

/// `fmt::format`, which also prints every type that has a `to_string` in its own namespace.
template <class... Args>
std::string format(Pattern<Args...> pattern, const Args&... args) {
  return detail::format_printable(detail::text_of(pattern), detail::printable(args)...);
}

template <class Range>
std::string join(const Range& items, const char* separator = ", ") {
  std::string text;
  const char* before = "";
  for (const auto& item : items) {
    text += std::exchange(before, separator);
    text += impl::format("{}", item);
  }
  return text;
}

}  // namespace ortolan::impl
