#pragma once

#include <span>

#include "parallel/threads.h"
#include "tensor/tensor.h"

namespace ortolan::impl::cpu {

/// Copies the slices of `data`, which may be strided, at `positions` of `axis` to the contiguous `output`, as NumPy's
/// `take` does. Only the output's size matters, not its shape. The positions are valid and not negative.
void take(const Tensor& data, int axis, std::span<const int64_t> positions, const Tensor& output,
          const Threads& threads);

}  // namespace ortolan::impl::cpu
