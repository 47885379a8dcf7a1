#pragma once

#include <cstddef>

#include "base/checked.h"

// Memory as it comes from the system: small blocks from `malloc`, large ones mapped.
namespace ortolan::impl {

inline constexpr size_t kHugePage = size_t{2} << 20;

/// A mapped block is new from the system, and so all zeros.
inline bool is_mapped(size_t capacity) { return capacity >= kHugePage; }

/// A block that holds `capacity` bytes from its `aligned_start`. Null if the system refuses.
void* allocate_block(size_t capacity);
std::byte* aligned_start(void* block, size_t capacity);
void free_block(void* block, size_t capacity);

/// Zeroed pages, next to those of the previous request, so that small weights share huge pages. Null if the system
/// refuses, or another thread is asking.
std::byte* allocate_weight_pages(size_t size);
void free_weight_pages(std::byte* pages, size_t size);

/// Gives back the whole pages in a part of a mapped block. They may be used again, and then hold zeros.
void release_pages(void* start, size_t size);

/// Gives the free pages of `malloc`'s heap back to the system. It takes time in proportion to the heap.
void shrink_heap();

}  // namespace ortolan::impl
