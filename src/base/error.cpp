#include "base/error.h"

#include <utility>

namespace ortolan::impl {

void throw_error(ErrorCode code, std::string message) { throw Error(code, std::move(message)); }

void throw_with_context(const Error& error, std::string_view context) {
  throw Error(error.code(), impl::format("{}: {}", context, error.what()), error.cause());
}

void internal_error(std::string_view what) {
  fail(ErrorCode::Internal, "{}. This is a fault in Ortolan; please report it, with the model if you can.", what);
}

}  // namespace ortolan::impl
