#pragma once

#include "compute/matrix/epilogue.h"
#include "compute/matrix/float/pack.h"

// Products with one row or a few columns, which would leave most of a tile idle. The large factor is read once, where
// it lies. The bits are those that a tile would give, and of the output only the bias is added.
namespace ortolan::impl::compute {

/// One of the strides of `b`, which is [depth, columns], is 1.
void multiply_one_row(const float* a, const MatrixView& b, int64_t depth, int64_t columns, const TileOutput& output);

inline constexpr int64_t kThinColumns = 4;

/// Each row of `a` is contiguous, `b` has up to `kThinColumns`, and the output has no gaps.
void multiply_thin(const MatrixView& a, int64_t rows, int64_t depth, const MatrixView& b, int64_t columns,
                   const TileOutput& output);

}  // namespace ortolan::impl::compute
