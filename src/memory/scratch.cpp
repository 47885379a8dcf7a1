#include "memory/scratch.h"

#include <algorithm>
#include <atomic>
#include <utility>
#include <vector>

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
    const size_t room = std::max(size, buffer.size() + buffer.size() / 2);
    buffer = Buffer();
    check_room_in_process(size);
    buffer = Buffer(room, 0);
  }
};

using Blocks = std::vector<Block>;

/// Where a thread leaves its blocks while it uses none. Whoever takes them out owns them, so no thread ever waits.
struct alignas(kAlignment) Locker {
  std::atomic<Blocks*> blocks{nullptr};
  std::atomic<bool> is_rented{true};
  Locker* next = nullptr;
  size_t number = 0;

  void empty() { delete blocks.exchange(nullptr, std::memory_order_acquire); }
};

/// The list only grows: a new thread takes over the locker of one that has ended.
std::atomic<Locker*> first_locker{nullptr};
std::atomic<size_t> locker_count{0};

Locker* rent_locker() {
  for (Locker* locker = first_locker.load(); locker != nullptr; locker = locker->next) {
    if (!locker->is_rented.exchange(true)) return locker;
  }
  auto* const locker = new Locker{.next = first_locker.load(), .number = locker_count++};
  while (!first_locker.compare_exchange_weak(locker->next, locker)) {
  }
  return locker;
}

}  // namespace

class detail::ScratchStack {
 public:
  ~ScratchStack() {
    if (locker_ == nullptr) return;
    delete std::exchange(blocks_, nullptr);  // Still in hand if the last push failed.
    locker_->empty();
    std::exchange(locker_, nullptr)->is_rented.store(false);
  }

  void* push(size_t size) {
    Blocks& blocks = open();
    if (depth_ == blocks.size()) blocks.emplace_back();
    Block& block = blocks[depth_];
    block.in_use = size + (depth_ > 0 ? blocks[depth_ - 1].in_use : 0);
    if (MemoryBudget* const budget = size >= kWorthCharging ? BudgetScope::current() : nullptr) {
      budget->charge_scratch(locker_->number, size, block.in_use);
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
    if (depth_ == 0) locker_->blocks.store(std::exchange(blocks_, nullptr), std::memory_order_release);
  }

  Blocks& open() {
    if (blocks_ != nullptr) return *blocks_;
    if (locker_ == nullptr) locker_ = rent_locker();
    blocks_ = locker_->blocks.exchange(nullptr, std::memory_order_relaxed);
    if (blocks_ == nullptr) blocks_ = new Blocks;
    return *blocks_;
  }

  Locker* locker_ = nullptr;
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
  for (Locker* locker = first_locker.load(); locker != nullptr; locker = locker->next) locker->empty();
}

}  // namespace ortolan::impl
