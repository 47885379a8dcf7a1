#pragma once

#include <string>
#include <string_view>

#include "base/format.h"
#include "ortolan/error.h"

namespace ortolan::impl {

[[noreturn]] void throw_error(ErrorCode code, std::string message);

/// Throws `error` again as "context: message".
[[noreturn]] void throw_with_context(const Error& error, std::string_view context);

/// Throws an `Error`. A message says what failed, with the value found, then why, then how to mend it.
template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorCode code, Pattern<Args...> pattern, const Args&... args) {
  throw_error(code, impl::format(pattern, args...));
}

/// Fails because of the tensors of this call: their shapes or their contents.
template <class... Args>
[[noreturn]] void invalid_argument(Pattern<Args...> pattern, const Args&... args) {
  fail(ErrorCode::InvalidArgument, pattern, args...);
}

/// Fails because of the model, whatever it is fed.
template <class... Args>
[[noreturn]] void invalid_graph(Pattern<Args...> pattern, const Args&... args) {
  fail(ErrorCode::InvalidGraph, pattern, args...);
}

/// Reports a broken invariant of Ortolan's own.
[[noreturn]] void internal_error(std::string_view what);

}  // namespace ortolan::impl
