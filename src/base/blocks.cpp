#include "base/blocks.h"

#include <sys/mman.h>

#include <cstdlib>
#include <memory>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "base/memory.h"
#include "base/poison.h"

namespace ortolan::impl {

// Mapped buffers start on a huge page: one fault and one TLB entry then serve 2 MB.
std::byte* aligned_start(void* block, size_t capacity) {
  const size_t alignment = is_mapped(capacity) ? kHugePage : kAlignment;
  size_t room = capacity + alignment;
  return static_cast<std::byte*>(std::align(alignment, capacity, block, room));
}

void* map_pages(size_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages == MAP_FAILED ? nullptr : pages;
}

void* allocate_block(size_t capacity) {
  const size_t size = capacity + (is_mapped(capacity) ? kHugePage : kAlignment);
  void* const block = is_mapped(capacity) ? map_pages(size) : std::malloc(size);
  if (block == nullptr) return nullptr;
  if (is_mapped(capacity)) madvise(aligned_start(block, capacity), capacity, MADV_HUGEPAGE);
  poison(block, size);
  return block;
}

void free_block(void* block, size_t capacity) {
  if (is_mapped(capacity)) {
    unpoison(block, capacity + kHugePage);
    munmap(block, capacity + kHugePage);
  } else {
    std::free(block);
  }
}

void shrink_heap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace ortolan::impl
