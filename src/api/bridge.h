#pragma once

#include <span>

#include "ortolan/value.h"
#include "tensor/value.h"

// A public value is the bytes of an internal one, so either can be seen as the other, in arrays too.
namespace ortolan::api {

static_assert(sizeof(Value) == sizeof(impl::Value) && alignof(Value) == alignof(impl::Value),
              "the storage in ortolan/value.h must fit the internal value exactly");

inline impl::Value& inner(Value& value) { return reinterpret_cast<impl::Value&>(value); }
inline const impl::Value& inner(const Value& value) { return reinterpret_cast<const impl::Value&>(value); }
inline std::span<impl::Value> inner(std::span<Value> values) {
  return {reinterpret_cast<impl::Value*>(values.data()), values.size()};
}

inline const Value& outer(const impl::Value& value) { return reinterpret_cast<const Value&>(value); }
inline std::span<const Value> outer(std::span<const impl::Value> values) {
  return {reinterpret_cast<const Value*>(values.data()), values.size()};
}

/// Throws unless the value is a tensor.
const impl::Tensor& tensor_of(const Value& value);

}  // namespace ortolan::api
