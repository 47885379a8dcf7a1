#pragma once

#include <cstddef>

// Memory as it comes from the system. The folder of each system defines these.
namespace ortolan::impl {

inline constexpr size_t kHugePage = size_t{2} << 20;

/// Zeroed pages. Null if the system refuses.
void* map_pages(size_t size);
/// Takes what one call of `map_pages` or `map_weight_pages` gave.
void unmap_pages(void* pages, size_t size);
void prefer_huge_pages(void* start, size_t size);

/// Zeroed pages, if possible next to those of the previous request, so that small weights share huge pages. Null if the
/// system refuses, or another thread is asking.
std::byte* map_weight_pages(size_t size);

/// Gives back the whole pages in a part of a mapping that was never written, but that a huge page may have brought in.
void release_pages(void* start, size_t size);

/// Gives the free pages of `malloc`'s heap back to the system. It takes time in proportion to the heap.
void shrink_heap();

}  // namespace ortolan::impl
