#pragma once

#include <string>

#include "base/error.h"
#include "tensor/element_type.h"

namespace ortolan::impl {
namespace detail {

template <TypeSet Types, class T, class Body>
bool call_if_is(ElementType type, Body& body) {
  if constexpr (Types.contains(kElementType<T>)) {
    if (type == kElementType<T>) return body.template operator()<T>(), true;
  }
  return false;
}

template <TypeSet Types, class... T, class Body>
bool call_for_one_of(ElementType type, Body& body) {
  return (call_if_is<Types, T>(type, body) || ...);
}

}  // namespace detail

/// Calls `body<T>()` with the C++ type of `type`, and instantiates it for `Types` alone:
///
///     dispatch<kNativeFloats>(x.type(), [&]<class T>() { negate(x.data<T>(), ...); });
template <TypeSet Types, class Body>
void dispatch(ElementType type, Body body) {
  static_assert(Types - (kNativeNumbers | kBool | kString) == TypeSet(), "narrow floats compute in float32");
  if (!detail::call_for_one_of<Types, float, int64_t, int32_t, double, bool, int8_t, int16_t, uint8_t, uint16_t,
                               uint32_t, uint64_t, std::string>(type, body)) {
    internal_error("a kernel was given elements of type " + to_string(type));
  }
}

struct Bytes16 {
  uint64_t low, high;
};

/// For code that only moves elements: calls `body<T>()` with a type of the element's size, or with `std::string`.
template <class Body>
void dispatch_by_size(ElementType type, Body body) {
  if (type == ElementType::String) return body.template operator()<std::string>();
  switch (element_size(type)) {
    case 1: return body.template operator()<uint8_t>();
    case 2: return body.template operator()<uint16_t>();
    case 4: return body.template operator()<uint32_t>();
    case 8: return body.template operator()<uint64_t>();
    default: return body.template operator()<Bytes16>();
  }
}

}  // namespace ortolan::impl
