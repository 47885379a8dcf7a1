#pragma once

#include "parallel/threads.h"
#include "tensor/value.h"

namespace ortolan::impl::compute {

/// What a call of `copy` costs besides its elements, as `parallel_for` counts.
inline constexpr int64_t kCopyCallCost = 64;

/// Copies `from`, broadcast to the shape of `to`, bit for bit. Both may be strided, have elements of the same size,
/// and do not overlap.
void copy(const Tensor& from, const Tensor& to, const Threads& threads);

/// Sets every element to zero bits, or to the empty string.
void fill_zero(const Tensor& to, const Threads& threads);

/// A new contiguous tensor with the same elements.
Tensor clone(const Tensor& tensor, const Threads& threads);

/// `value`, with a copy in place of each borrowed tensor in it, so that it may outlive the call.
Value owned(Value value, const Threads& threads);

/// `value`, contiguous and sharing nothing with any other, by copying only what needs it.
Value unshared(Value value, const Threads& threads);

}  // namespace ortolan::impl::compute
