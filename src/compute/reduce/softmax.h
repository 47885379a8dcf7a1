#pragma once

#include "parallel/threads.h"
#include "tensor/tensor.h"

namespace ortolan::impl::compute {

enum class SoftmaxForm : uint8_t { Probabilities, Logarithms };

/// Softmax over the axes `first_axis` to `end_axis`-1, taken together. The tensors are contiguous, float32 or float64,
/// and may be the same memory.
void softmax(const Tensor& x, int first_axis, int end_axis, SoftmaxForm form, const Tensor& y, const Threads& threads);

}  // namespace ortolan::impl::compute
