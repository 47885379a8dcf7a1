#pragma once

#include <cstddef>

// A few freed blocks, kept for the next request of their size. A call's outputs are freed and allocated again in the
// next, and faulting their pages in anew takes several times as long as filling them.
namespace ortolan::impl {

/// `size`, rounded up by an eighth at most, so that a tensor that grows a little in each call finds its block again.
std::size_t block_capacity(std::size_t size);

/// Without a block of this capacity it gives null, and frees as many bytes of others: spares never raise the peak.
void* take_spare_block(std::size_t capacity);
void keep_or_free_block(void* block, std::size_t capacity);

/// Frees the blocks that have been spare for this long or longer.
void free_spare_blocks(double idle_seconds);

}  // namespace ortolan::impl
