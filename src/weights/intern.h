#pragma once

#include <cstdint>
#include <memory>
#include <typeinfo>

#include "base/function_ref.h"

// A process-wide table of large immutable objects, by which sessions find one that another has made already. It holds
// weak pointers, so an object is freed with its last user. Use it within a `ForkDelay`.
namespace ortolan::impl {
namespace detail {

std::shared_ptr<const void> intern(const std::type_info& type, std::uint64_t hash,
                                   FunctionRef<bool(const void*)> equals,
                                   FunctionRef<std::shared_ptr<const void>()> make);

}  // namespace detail

/// Returns an object in the table that has this `hash` and for which `equals` is true. If there is none, it adds and
/// returns the result of `make`. Calls with one hash run one at a time, so two threads never make the same object.
template <class T, class Equals, class Make>
std::shared_ptr<const T> intern(std::uint64_t hash, const Equals& equals, const Make& make) {
  return std::static_pointer_cast<const T>(detail::intern(
      typeid(T), hash, [&](const void* candidate) { return equals(*static_cast<const T*>(candidate)); }, make));
}

/// How often `intern` has found an object, in the whole process.
std::uint64_t intern_hits();

}  // namespace ortolan::impl
