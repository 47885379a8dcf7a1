#include "memory/arena.h"

#include <algorithm>
#include <memory>
#include <new>
#include <utility>

#include "memory/blocks.h"
#include "memory/poison.h"

namespace ortolan::impl {
namespace {

/// Doubles, until the faults of small pages would cost more than clearing a huge one.
size_t block_size(size_t earlier_blocks) {
  constexpr size_t kFirst = size_t{4} << 10;
  constexpr size_t kSmallBlocks = 7;
  return earlier_blocks < kSmallBlocks ? kFirst << earlier_blocks : kHugePage;
}

}  // namespace

Arena::~Arena() {
  for (const Block& block : blocks_) free_block(block.memory, block.capacity);
}

void Arena::shrink_to_fit() {
  if (!blocks_.empty() && is_mapped(blocks_.back().capacity)) release_pages(next_, rest_);
}

void* Arena::do_allocate(size_t bytes, size_t alignment) {
  if (next_ == nullptr || std::align(alignment, bytes, next_, rest_) == nullptr) {
    const size_t capacity = std::max(bytes, block_size(blocks_.size()));
    Block& block = blocks_.emplace_back();
    block.memory = allocate_block(capacity);
    if (block.memory == nullptr) throw std::bad_alloc();
    block.capacity = rest_ = capacity;
    next_ = aligned_start(block.memory, capacity);
    unpoison(next_, capacity);
  }
  rest_ -= bytes;
  return std::exchange(next_, static_cast<std::byte*>(next_) + bytes);
}

}  // namespace ortolan::impl
