#include "base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <mutex>

#include "base/error.h"
#include "base/lasting_memory.h"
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

constexpr size_t kLeastLastingSize = size_t{64} << 10;
thread_local bool allocations_last = false;

/// Deals out a mapping from front to back, in whole pages. Each piece is unmapped by its owner, so there is nothing
/// to keep track of but the rest.
class Shelf {
 public:
  /// Null if the system refuses.
  std::byte* take(size_t size) {
    const auto pages = static_cast<size_t>(round_up(static_cast<int64_t>(size), sysconf(_SC_PAGESIZE)));
    const std::scoped_lock lock(mutex_);
    if (pages > rest_ && !renew(std::max(pages, kLeastMapping))) return nullptr;
    rest_ -= pages;
    return std::exchange(next_, next_ + pages);
  }

 private:
  static constexpr size_t kLeastMapping = 32 * kHugePage;

  bool renew(size_t size) {
    size_t room = size + kHugePage;
    void* const mapping = map_pages(room);
    if (mapping == nullptr) return false;
    if (rest_ > 0) munmap(next_, rest_);
    void* start = mapping;
    next_ = static_cast<std::byte*>(std::align(kHugePage, size, start, room));
    rest_ = room;
    if (start != mapping) munmap(mapping, size + kHugePage - room);
    madvise(next_, rest_, MADV_HUGEPAGE);
    return true;
  }

  std::mutex mutex_;
  std::byte* next_ = nullptr;
  size_t rest_ = 0;
};

Shelf shelf;

}  // namespace

LastingAllocations::LastingAllocations() : outer_(std::exchange(allocations_last, true)) {}

LastingAllocations::~LastingAllocations() { allocations_last = outer_; }

void check_allocation(size_t bytes) {
  if (is_mapped(bytes) && bytes > usable_memory()) fail_allocation(bytes);
}

Buffer::Buffer(size_t size) : size_(size) {
  check_allocation(size);
  if (size >= kLeastLastingSize && allocations_last) data_ = shelf.take(size);
  if (data_ != nullptr) return;
  size_t room = size + alignment_for(size);
  block_ = is_mapped(size) ? map_pages(room) : std::malloc(room);
  if (block_ == nullptr) fail_allocation(size);
  void* start = block_;
  data_ = static_cast<std::byte*>(std::align(alignment_for(size), size, start, room));
  if (is_mapped(size)) madvise(data_, size, MADV_HUGEPAGE);
}

Buffer::~Buffer() {
  if (block_ == nullptr) {
    if (data_ != nullptr) munmap(data_, size_);
  } else if (is_mapped(size_)) {
    munmap(block_, size_ + kHugePage);
  } else {
    std::free(block_);
  }
}

}  // namespace ortolan::impl
