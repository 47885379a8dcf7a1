#include "memory/buffer.h"

#include <cstring>

#include "memory/blocks.h"
#include "memory/budget.h"
#include "memory/poison.h"
#include "memory/spare_blocks.h"

namespace ortolan::impl {

Buffer::Buffer(size_t size, size_t used, Allocator allocator) : size_(size), charge_(used) {
  const size_t capacity = block_capacity(size);
  constexpr size_t kWorthOwnPages = size_t{64} << 10;
  const bool wants_pages = allocator == Allocator::Weights && size >= kWorthOwnPages;
  if (!wants_pages) block_ = take_spare_block(capacity);
  const bool is_new = block_ == nullptr;
  if (is_new) check_process_memory(used);
  if (wants_pages) data_ = map_weight_pages(size);
  if (data_ != nullptr) return;
  if (is_new) block_ = allocate_block(capacity);
  if (block_ == nullptr) fail_allocation(size);
  data_ = aligned_start(block_, capacity);
  unpoison(data_, size);
  if (allocator != Allocator::General && !(is_new && is_mapped(capacity))) std::memset(data_, 0, size);
}

Buffer Buffer::borrowing(const void* data, size_t size) {
  Buffer buffer;
  buffer.data_ = static_cast<std::byte*>(const_cast<void*>(data));
  buffer.size_ = size;
  buffer.is_borrowed_ = true;
  return buffer;
}

Buffer::~Buffer() {
  if (block_ != nullptr) {
    poison(data_, size_);
    keep_or_free_block(block_, block_capacity(size_));
  } else if (data_ != nullptr && !is_borrowed_) {
    unmap_pages(data_, size_);
  }
}

}  // namespace ortolan::impl
