#include "base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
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
std::byte* aligned_start(void* block, size_t capacity) {
  const size_t alignment = is_mapped(capacity) ? kHugePage : kAlignment;
  size_t room = capacity + alignment;
  return static_cast<std::byte*>(std::align(alignment, capacity, block, room));
}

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

void* allocate_block(size_t capacity) {
  if (!is_mapped(capacity)) return std::malloc(capacity + kAlignment);
  void* const block = map_pages(capacity + kHugePage);
  if (block != nullptr) madvise(aligned_start(block, capacity), capacity, MADV_HUGEPAGE);
  return block;
}

void free_block(void* block, size_t capacity) {
  if (is_mapped(capacity)) {
    munmap(block, capacity + kHugePage);
  } else {
    std::free(block);
  }
}

constexpr size_t kLeastLastingSize = size_t{64} << 10;
thread_local bool allocations_last = false;

/// Deals out a mapping from front to back, in whole pages. Each piece is unmapped by its owner, so there is nothing
/// to keep track of but the rest.
class Shelf {
 public:
  /// Null if the system refuses, or if another thread is here.
  std::byte* take(size_t size) {
    const auto pages = static_cast<size_t>(round_up(static_cast<int64_t>(size), sysconf(_SC_PAGESIZE)));
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return nullptr;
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

/// Keeps a few freed blocks for the next request of their size. A call's outputs are freed and allocated again in the
/// next, and faulting their pages in anew takes several times as long as filling them.
class Spares {
 public:
  /// Sizes are rounded up by an eighth at most, so that a tensor that grows a little in each call finds its block
  /// again.
  static size_t capacity_for(size_t size) {
    if (!keeps(size)) return size;
    const size_t unit = std::bit_floor(size) / 8;
    return (size + unit - 1) / unit * unit;
  }

  /// Without a block of this capacity, it frees as many bytes of others: spares then never raise the peak of memory.
  void* take(size_t capacity) {
    if (capacity < kLeastSize) return nullptr;
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return nullptr;
    for (size_t i = count_; i-- > 0;) {
      if (spares_[i].capacity == capacity) return remove(i).block;
    }
    shrink_to(bytes_ - std::min(bytes_, capacity));
    return nullptr;
  }

  void give(void* block, size_t capacity) {
    if (!keeps(capacity)) return free_block(block, capacity);
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return free_block(block, capacity);
    shrink_to(kMostBytes - capacity);
    spares_[count_++] = {block, capacity};
    bytes_ += capacity;
  }

 private:
  static constexpr size_t kLeastSize = size_t{64} << 10;
  static constexpr size_t kMostSize = size_t{32} << 20;
  static constexpr size_t kMostBytes = size_t{64} << 20;

  struct Spare {
    void* block;
    size_t capacity;
  };

  static bool keeps(size_t size) { return size >= kLeastSize && size <= kMostSize; }

  Spare remove(size_t index) {
    const Spare spare = spares_[index];
    std::copy(spares_.data() + index + 1, spares_.data() + count_, spares_.data() + index);
    --count_;
    bytes_ -= spare.capacity;
    return spare;
  }

  void shrink_to(size_t bytes) {
    while (bytes_ > bytes) {
      const Spare oldest = remove(0);
      free_block(oldest.block, oldest.capacity);
    }
  }

  std::mutex mutex_;
  std::array<Spare, kMostBytes / kLeastSize> spares_{};
  size_t count_ = 0;
  size_t bytes_ = 0;
};

// Nobody waits for either's lock: a forked child might wait forever.
Shelf shelf;
Spares spares;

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
  const size_t capacity = Spares::capacity_for(size);
  block_ = spares.take(capacity);
  if (block_ == nullptr) block_ = allocate_block(capacity);
  if (block_ == nullptr) fail_allocation(size);
  data_ = aligned_start(block_, capacity);
}

Buffer::~Buffer() {
  if (block_ != nullptr) {
    spares.give(block_, Spares::capacity_for(size_));
  } else if (data_ != nullptr) {
    munmap(data_, size_);
  }
}

}  // namespace ortolan::impl
