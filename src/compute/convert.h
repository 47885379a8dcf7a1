#pragma once

#include "parallel/threads.h"
#include "tensor/tensor.h"

namespace ortolan::impl::compute {

/// Converts each element of `from` to the type of `to`, by the rules of Cast. The shapes are equal; `from` may be
/// strided.
void convert(const Tensor& from, const Tensor& to, const Threads& threads);

/// `tensor` itself if it has `type`, and otherwise a new tensor.
Tensor converted(const Tensor& tensor, ElementType type, const Threads& threads);

}  // namespace ortolan::impl::compute
