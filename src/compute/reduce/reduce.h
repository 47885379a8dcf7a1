#pragma once

#include "parallel/threads.h"
#include "tensor/tensor.h"

namespace ortolan::impl::compute {

/// Min and Max give NaN if any element is.
enum class Fold : uint8_t { Sum, AbsSum, SquareSum, Product, Min, Max };

/// The type that a fold is computed in: `type` for Min and Max, and otherwise the 64-bit type of its kind. Sums of
/// float32 therefore neither overflow nor lose accuracy with length. Integers wrap around.
ElementType accumulator_type(Fold fold, ElementType type);

/// Folds `x` over the axes on which `result`, of the same rank and of the accumulator's type, has size 1. Both are
/// contiguous. `x` holds float32, float64 or integers of 32 or 64 bits; for Min and Max, integers of any size.
/// The order of a sum depends on the shape alone.
void reduce(Fold fold, const Tensor& x, const Tensor& result, const Threads& threads);

}  // namespace ortolan::impl::compute
