#pragma once

#include <cstddef>

#include "base/checked.h"

namespace ortolan::impl::compute {

/// Writes the transpose of a `height` x `width` matrix, whose elements have 1, 2, 4 or 8 bytes. Strides are in bytes,
/// from row to row. It is meant for blocks that fit the cache. Does nothing and gives false for another element size,
/// or for a matrix that is smaller than a register tile and not two to four long rows.
bool try_transpose(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride, int64_t height,
                   int64_t width, int64_t element_bytes);

}  // namespace ortolan::impl::compute
