#include "runtime/output_memory.h"

#include <algorithm>
#include <atomic>
#include <utility>

namespace ortolan::impl::runtime {

struct OutputMemory::Block {
  explicit Block(size_t bytes) : buffer(bytes) {}

  Buffer buffer;
  std::atomic<bool> is_free{false};
};

size_t with_room_to_grow(size_t bytes) {
  constexpr size_t kMostRoom = size_t{16} << 20;
  check_allocation(bytes);
  return bytes + std::min(bytes / 4, kMostRoom);
}

Tensor OutputMemory::allocate(ElementType type, const Shape& shape) {
  constexpr size_t kLeastWorthKeeping = size_t{16} << 10;
  const auto bytes = static_cast<size_t>(checked_multiply(element_count(shape), element_size(type)));
  if (bytes < kLeastWorthKeeping) return Tensor::allocate(type, shape);
  was_needed_ = true;

  const auto is_free = [](const std::shared_ptr<Block>& block) {
    return block && block->is_free.load(std::memory_order_acquire);
  };
  if (!is_free(blocks_[1])) std::swap(blocks_[0], blocks_[1]);
  std::shared_ptr<Block>& block = blocks_[1];
  if (!is_free(block) || block->buffer.size() < bytes || block->buffer.size() > 2 * bytes) {
    block.reset();
    block = std::make_shared<Block>(with_room_to_grow(bytes));
  }
  block->is_free.store(false, std::memory_order_relaxed);
  const auto let_go = [block](const void*) { block->is_free.store(true, std::memory_order_release); };
  return {type, shape, block->buffer.data(), Tensor::Owner(block->buffer.data(), let_go)};
}

void OutputMemory::trim() {
  if (!std::exchange(was_needed_, false)) blocks_ = {};
}

}  // namespace ortolan::impl::runtime
