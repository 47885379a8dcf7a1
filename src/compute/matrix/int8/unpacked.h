#pragma once

#include "compute/matrix/matrix.h"

namespace ortolan::impl::compute {

/// Whether a product of bytes has so few rows or columns that it is faster as the factors lie, without panels.
bool is_faster_unpacked(int64_t rows, int64_t depth, int64_t columns);

/// The int32 sums of a matrix of rows times the row-major `b`, less the zero points of both; `b` has one for each
/// column.
void multiply_unpacked(const Rows& rows, const Tensor& b, const int32_t* zero_points, int32_t* sums,
                       const Threads& threads);

}  // namespace ortolan::impl::compute
