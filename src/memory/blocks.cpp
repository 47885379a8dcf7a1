#include "memory/blocks.h"

#include <cstdlib>
#include <memory>

#include "memory/buffer.h"
#include "memory/poison.h"

namespace ortolan::impl {

// Mapped buffers start on a huge page: one fault and one TLB entry then serve 2 MB.
std::byte* aligned_start(void* block, size_t capacity) {
  const size_t alignment = is_mapped(capacity) ? kHugePage : kAlignment;
  size_t space = capacity + alignment;
  return static_cast<std::byte*>(std::align(alignment, capacity, block, space));
}

void* allocate_block(size_t capacity) {
  const size_t size = capacity + (is_mapped(capacity) ? kHugePage : kAlignment);
  void* const block = is_mapped(capacity) ? map_pages(size) : std::malloc(size);
  if (block == nullptr) return nullptr;
  if (is_mapped(capacity)) prefer_huge_pages(aligned_start(block, capacity), capacity);
  poison(block, size);
  return block;
}

void free_block(void* block, size_t capacity) {
  if (is_mapped(capacity)) {
    unpoison(block, capacity + kHugePage);
    unmap_pages(block, capacity + kHugePage);
  } else {
    std::free(block);
  }
}

}  // namespace ortolan::impl
