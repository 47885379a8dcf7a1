#include "base/scratch.h"

#include <algorithm>
#include <atomic>
#include <utility>
#include <vector>

#include "base/memory.h"
#include "base/poison.h"

namespace ortolan::impl {
namespace {

// One block for each depth of nesting, so that growing one never moves another.
using Blocks = std::vector<Buffer>;

/// Where a thread leaves its blocks while it uses none. Whoever takes them out owns them, so no thread ever waits.
struct alignas(kAlignment) Locker {
  std::atomic<Blocks*> blocks{nullptr};
  std::atomic<bool> is_rented{true};
  Locker* next = nullptr;

  void empty() { delete blocks.exchange(nullptr, std::memory_order_acquire); }
};

/// The list only grows: a new thread takes over the locker of one that has ended.
std::atomic<Locker*> first_locker{nullptr};

Locker* rent_locker() {
  for (Locker* locker = first_locker.load(); locker != nullptr; locker = locker->next) {
    if (!locker->is_rented.exchange(true)) return locker;
  }
  auto* const locker = new Locker{.next = first_locker.load()};
  while (!first_locker.compare_exchange_weak(locker->next, locker)) {
  }
  return locker;
}

class ScratchStack {
 public:
  ~ScratchStack() {
    if (locker_ == nullptr) return;
    delete std::exchange(blocks_, nullptr);  // Still in hand if the last push failed.
    locker_->empty();
    std::exchange(locker_, nullptr)->is_rented.store(false);
  }

  void* push(size_t size) {
    Blocks& blocks = open();
    if (depth_ == blocks.size()) blocks.emplace_back(kAlignment);
    Buffer& block = blocks[depth_];
    if (block.size() < size || block.data() == nullptr) {
      const size_t room = std::max(size, block.size() + block.size() / 2);
      block = Buffer();
      block = Buffer(room, size);
    }
    block.reuse(size);
    poison_beyond(block.data(), size, block.size());
    ++depth_;
    return block.data();
  }

  void pop() {
    const Buffer& block = (*blocks_)[--depth_];
    poison(block.data(), block.size());
    close_if_idle();
  }

  void trim(size_t keep_bytes) {
    Blocks& blocks = open();
    for (size_t i = depth_; i < blocks.size(); ++i) {
      if (blocks[i].size() > keep_bytes) blocks[i] = Buffer(kAlignment);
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

thread_local ScratchStack stack;

}  // namespace

void* detail::push_scratch(int64_t bytes) { return stack.push(static_cast<size_t>(bytes)); }

void detail::pop_scratch() { stack.pop(); }

void trim_scratch(size_t keep_bytes) { stack.trim(keep_bytes); }

void release_scratch() {
  stack.trim(kAlignment);
  for (Locker* locker = first_locker.load(); locker != nullptr; locker = locker->next) locker->empty();
}

}  // namespace ortolan::impl
