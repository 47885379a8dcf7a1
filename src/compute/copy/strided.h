#pragma once

#include "parallel/threads.h"
#include "tensor/tensor.h"

namespace ortolan::impl::compute {

/// The part of `copy` for elements that are plain bytes, in any layout. `to` is not empty.
void copy_strided(const Tensor& from, const Tensor& to, const Threads& threads);

}  // namespace ortolan::impl::compute
