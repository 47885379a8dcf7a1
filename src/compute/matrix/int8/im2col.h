#pragma once

#include "compute/matrix/matrix.h"

namespace ortolan::impl::compute {

/// What makes bytes of this type unsigned.
inline int32_t unsigned_shift(ElementType type) { return type == ElementType::Int8 ? 128 : 0; }

/// Writes some of the rows as unsigned bytes [taps, the group's channels], each padded with zeros to `row_size`.
void im2col(const Rows& source, Interval rows, int64_t group, uint8_t* to, int64_t row_size);

}  // namespace ortolan::impl::compute
