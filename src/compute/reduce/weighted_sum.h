#pragma once

#include <span>

#include "base/checked.h"

namespace ortolan::impl::compute {

/// Adds to each of `sums` the dot product of one row with `weights`, in double precision, on the calling thread.
/// For a single vector of weights, which would leave a GEMM's tile empty, and for terms that cancel.
void add_weighted_sums(const float* rows, int64_t row_stride, std::span<const float> weights, std::span<double> sums);

}  // namespace ortolan::impl::compute
