#include "memory/scratch.h"

#include <algorithm>
#include <atomic>
#include <utility>
#include <vector>

#include "base/call_context.h"
#include "memory/budget.h"
#include "memory/buffer.h"
#include "memory/poison.h"

namespace ortolan::impl {
namespace {

/// There is one for each depth of nesting, so that growing one never moves another.
struct Block {
  Buffer buffer;
  /// The bytes in use at this depth and all those below it.
  size_t in_use = 0;

  void grow_to(size_t size) {
    const size_t capacity = std::max(size, buffer.size() + buffer.size() / 2);
    buffer = Buffer();
    check_process_memory(size);
    buffer = Buffer(capacity, 0);
  }
};

using Blocks = std::vector<Block>;

/// Holds a thread's blocks while it uses none, so that another thread can free them. Whoever exchanges the pointer for
/// null owns them, so no thread ever waits.
struct alignas(kAlignment) Slot {
  std::atomic<Blocks*> blocks{nullptr};
  std::atomic<bool> is_taken{true};
  Slot* next = nullptr;
  size_t number = 0;

  void clear() { delete blocks.exchange(nullptr, std::memory_order_acquire); }
};

/// The list only grows: a new thread takes over the slot of one that has ended.
std::atomic<Slot*> first_slot{nullptr};
std::atomic<size_t> slot_count{0};

Slot* acquire_slot() {
  for (Slot* slot = first_slot.load(); slot != nullptr; slot = slot->next) {
    if (!slot->is_taken.exchange(true)) return slot;
  }
  auto* const slot = new Slot{.next = first_slot.load(), .number = slot_count++};
  while (!first_slot.compare_exchange_weak(slot->next, slot)) {
  }
  return slot;
}

}  // namespace

class detail::ScratchStack {
 public:
  ~ScratchStack() {
    if (slot_ == nullptr) return;
    delete std::exchange(blocks_, nullptr);  // Not back in the slot if the last push failed.
    slot_->clear();
    std::exchange(slot_, nullptr)->is_taken.store(false);
  }

  void* push(size_t size) {
    Blocks& blocks = open();
    if (depth_ == blocks.size()) blocks.emplace_back();
    Block& block = blocks[depth_];
    block.in_use = size + (depth_ > 0 ? blocks[depth_ - 1].in_use : 0);
    if (MemoryBudget* const budget = size >= kWorthCharging ? call_context().budget : nullptr) {
      budget->charge_scratch(slot_->number, size, block.in_use);
    }
    if (block.buffer.size() < size || block.buffer.data() == nullptr) block.grow_to(size);
    poison_beyond(block.buffer.data(), size, block.buffer.size());
    ++depth_;
    return block.buffer.data();
  }

  void pop() {
    const Buffer& block = (*blocks_)[--depth_].buffer;
    poison(block.data(), block.size());
    close_if_idle();
  }

  void trim(size_t keep_bytes) {
    Blocks& blocks = open();
    for (size_t i = depth_; i < blocks.size(); ++i) {
      if (blocks[i].buffer.size() > keep_bytes) blocks[i] = {};
    }
    close_if_idle();
  }

 private:
  void close_if_idle() {
    if (depth_ == 0) slot_->blocks.store(std::exchange(blocks_, nullptr), std::memory_order_release);
  }

  Blocks& open() {
    if (blocks_ != nullptr) return *blocks_;
    if (slot_ == nullptr) slot_ = acquire_slot();
    blocks_ = slot_->blocks.exchange(nullptr, std::memory_order_relaxed);
    if (blocks_ == nullptr) blocks_ = new Blocks;
    return *blocks_;
  }

  Slot* slot_ = nullptr;
  Blocks* blocks_ = nullptr;
  size_t depth_ = 0;
};

namespace {

thread_local detail::ScratchStack stack;

}  // namespace

detail::ScratchBlock detail::push_scratch(int64_t bytes) {
  alignas(kAlignment) static std::byte nowhere;
  if (bytes == 0) return {&nowhere, nullptr};
  ScratchStack* own = &stack;
  // In a shared library each use of a thread-local is a call, which GCC would repeat.
  asm("" : "+r"(own));
  return {own->push(static_cast<size_t>(bytes)), own};
}

void detail::pop_scratch(ScratchStack& own) { own.pop(); }

void trim_scratch(size_t keep_bytes) { stack.trim(keep_bytes); }

void release_scratch() {
  stack.trim(0);
  for (Slot* slot = first_slot.load(); slot != nullptr; slot = slot->next) slot->clear();
}

}  // namespace ortolan::impl
