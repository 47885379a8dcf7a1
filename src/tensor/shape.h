#pragma once

#include <string>

#include "tensor/axis_vector.h"

namespace ortolan::impl {

using Shape = AxisVector<int64_t>;
/// In elements. A stride may be 0 (broadcast) or negative.
using Strides = AxisVector<int64_t>;
using Axes = AxisVector<int64_t>;

std::string to_string(const Shape& shape);

/// The product of the sizes. Throws if one is negative, or if the product of those that are not 0 overflows.
int64_t element_count(const Shape& shape);

Strides contiguous_strides(const Shape& shape);

/// The position in `shape` of the element with this row-major number.
Shape unravel(int64_t index, const Shape& shape);

/// Maps an axis in -rank..rank-1 to 0..rank-1, and throws for any other.
int normalize_axis(int64_t axis, int64_t rank);

/// `normalize_axis` for each, in the same order. Throws if an axis is named twice.
Axes normalize_axes(const Axes& axes, int64_t rank);

}  // namespace ortolan::impl
