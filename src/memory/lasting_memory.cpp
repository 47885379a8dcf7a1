#include "memory/lasting_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <mutex>
#include <utility>

#include "memory/blocks.h"

namespace ortolan::impl {
namespace {

constexpr size_t kLeastLastingSize = size_t{64} << 10;
thread_local WeightAllocations::Life life_of_weights = WeightAllocations::Life::None;

/// Deals out a mapping from front to back, in whole pages. Each piece is unmapped by its owner, so there is nothing
/// to keep track of but the rest.
class Shelf {
 public:
  /// Null if the system refuses, or if another thread is here: a forked child might wait for it for ever.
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

Shelf shelf;

}  // namespace

WeightAllocations::WeightAllocations(Life life) : outer_(std::exchange(life_of_weights, life)) {}

WeightAllocations::~WeightAllocations() { life_of_weights = outer_; }

bool allocates_weights() { return life_of_weights != WeightAllocations::Life::None; }

bool is_lasting(size_t size) {
  return size >= kLeastLastingSize && life_of_weights == WeightAllocations::Life::Lasting;
}

std::byte* allocate_lasting(size_t size) { return shelf.take(size); }

void free_lasting(std::byte* data, size_t size) { munmap(data, size); }

}  // namespace ortolan::impl
