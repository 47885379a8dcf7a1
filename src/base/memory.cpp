#include "base/memory.h"

#include <sys/mman.h>

#include <cstdlib>
#include <memory>

#include "base/error.h"
#include "base/machine.h"

namespace ortolan::impl {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

bool is_mapped(size_t size) { return size >= kHugePage; }

// Mapped buffers start on a huge page: one fault and one TLB entry then serve 2 MB.
size_t alignment_for(size_t size) { return is_mapped(size) ? kHugePage : kAlignment; }

[[noreturn]] void fail_allocation(size_t bytes) {
  fail(ErrorCode::OutOfMemory,
       "cannot allocate {} bytes ({:.1f} GB); this process may use {:.1f} GB in all. Feed smaller inputs, or check the "
       "shapes that the model computes.",
       bytes, static_cast<double>(bytes) / 1e9, static_cast<double>(usable_memory()) / 1e9);
}

void* map_pages(size_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages == MAP_FAILED ? nullptr : pages;
}

}  // namespace

void check_allocation(size_t bytes) {
  if (is_mapped(bytes) && bytes > usable_memory()) fail_allocation(bytes);
}

Buffer::Buffer(size_t size) : size_(size) {
  check_allocation(size);
  size_t room = size + alignment_for(size);
  block_ = is_mapped(size) ? map_pages(room) : std::malloc(room);
  if (block_ == nullptr) fail_allocation(size);
  void* start = block_;
  data_ = static_cast<std::byte*>(std::align(alignment_for(size), size, start, room));
  if (is_mapped(size)) madvise(data_, size, MADV_HUGEPAGE);
}

Buffer::~Buffer() {
  if (is_mapped(size_)) {
    munmap(block_, size_ + kHugePage);
  } else {
    std::free(block_);
  }
}

}  // namespace ortolan::impl
