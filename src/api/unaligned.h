#pragma once

#include "ortolan/value.h"

// For an interface whose tensors may lie at any address. The engine must see only what `aligned` gives.
namespace ortolan::api {

/// As `Value::view`, for contiguous numbers, without the check of alignment.
Value view_at_any_address(ElementType type, const void* data, List<std::int64_t> shape, Value::Owner owner);

/// True for all but a tensor from `view_at_any_address`.
bool is_aligned(const Value& value);

/// The value itself, or an aligned copy.
Value aligned(const Value& value);

}  // namespace ortolan::api
