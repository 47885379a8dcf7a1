#include "memory/pages.h"

#include <malloc.h>
#include <windows.h>

#include <memory>

namespace ortolan::impl {

void* map_pages(size_t size) { return VirtualAlloc(nullptr, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE); }

void unmap_pages(void* pages, size_t /*size*/) { VirtualFree(pages, 0, MEM_RELEASE); }

/// Large pages need a privilege that ordinary accounts lack.
void prefer_huge_pages(void* /*start*/, size_t /*size*/) {}

std::byte* map_weight_pages(size_t size) { return static_cast<std::byte*>(map_pages(size)); }

/// Without huge pages, those that were never touched cost no memory.
void release_pages(void* /*start*/, size_t /*size*/) {}

void shrink_heap() { _heapmin(); }

}  // namespace ortolan::impl
