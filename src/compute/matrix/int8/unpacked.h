#pragma once

#include "compute/matrix/matrix.h"

namespace ortolan::impl::compute {

/// Whether a product of bytes has so few rows or columns, or so little depth, that it is faster without panels.
bool is_faster_unpacked(int64_t rows, int64_t depth, int64_t columns);

/// Such a product of a matrix of rows and the row-major `b`, less the zero points of both; `b` has one for each column.
/// The epilogue has no integer bias.
void multiply_unpacked(const Rows& rows, const Tensor& b, const int32_t* zero_points, const Epilogue& epilogue,
                       const Threads& threads);

}  // namespace ortolan::impl::compute
