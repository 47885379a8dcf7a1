#pragma once

#include "compute/matrix/matrix.h"
#include "weights/packer.h"

// What packing and `multiply` do for a convolution whose groups each have one channel and few columns.
namespace ortolan::impl::compute {

/// Whether vectors had better run across the groups.
bool is_depthwise(const StoredInt8Matrix& matrix);

/// As signed bytes [taps, columns of all groups], less the middle of their type's range.
Buffer pack_depthwise(const StoredInt8Matrix& matrix, const PackInput& input);
void unpack_depthwise(const StoredInt8Matrix& matrix, const Buffer& packed, std::byte* stored);

void multiply_depthwise(const Rows& rows, const Product& product, const Threads& threads);

}  // namespace ortolan::impl::compute
