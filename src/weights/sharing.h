#pragma once

#include <cstdint>
#include <memory>
#include <typeinfo>

#include "base/function_ref.h"

// Lets the sessions of a process hold one copy of what is large and immutable. The table owns nothing, so an object
// goes with its last user. Use it within a `ForkDelay`.
namespace ortolan::impl {
namespace detail {

std::shared_ptr<const void> find_or_make(const std::type_info& type, std::uint64_t hint,
                                         FunctionRef<bool(const void*)> suits,
                                         FunctionRef<std::shared_ptr<const void>()> make);

}  // namespace detail

/// A living object that was made here under `hint` and that `suits`; or else the one that `make` returns. The hint only
/// finds candidates, so the first of its kind is compared with nothing. Callers with the same hint take turns.
template <class T, class Suits, class Make>
std::shared_ptr<const T> find_or_make(std::uint64_t hint, const Suits& suits, const Make& make) {
  return std::static_pointer_cast<const T>(detail::find_or_make(
      typeid(T), hint, [&](const void* candidate) { return suits(*static_cast<const T*>(candidate)); }, make));
}

/// How often `find_or_make` has found an object, in the whole process.
std::uint64_t times_shared();

}  // namespace ortolan::impl
