#include "memory/spare_blocks.h"

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <mutex>

#include "memory/blocks.h"

namespace ortolan::impl {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kLeastSize = size_t{64} << 10;
constexpr size_t kMostSize = size_t{32} << 20;
constexpr size_t kMostBytes = size_t{64} << 20;

bool is_worth_keeping(size_t size) { return size >= kLeastSize && size <= kMostSize; }

struct Spares {
  struct Spare {
    void* block;
    size_t capacity;
    Clock::time_point since;
  };

  // Nobody waits for it: a forked child might wait for ever.
  std::mutex mutex;
  std::array<Spare, kMostBytes / kLeastSize> oldest_first{};
  size_t count = 0;
  size_t bytes = 0;

  Spare remove(size_t index) {
    const Spare spare = oldest_first[index];
    std::copy(oldest_first.data() + index + 1, oldest_first.data() + count, oldest_first.data() + index);
    --count;
    bytes -= spare.capacity;
    return spare;
  }

  void free_oldest() {
    const Spare oldest = remove(0);
    free_block(oldest.block, oldest.capacity);
  }
};

Spares spares;

}  // namespace

size_t block_capacity(size_t size) {
  if (!is_worth_keeping(size)) return size;
  const size_t unit = std::bit_floor(size) / 8;
  return (size + unit - 1) / unit * unit;
}

void* take_spare_block(size_t capacity) {
  if (capacity < kLeastSize) return nullptr;
  const std::unique_lock lock(spares.mutex, std::try_to_lock);
  if (!lock) return nullptr;
  for (size_t i = spares.count; i-- > 0;) {
    if (spares.oldest_first[i].capacity == capacity) return spares.remove(i).block;
  }
  const size_t bytes_to_keep = spares.bytes - std::min(spares.bytes, capacity);
  while (spares.bytes > bytes_to_keep) spares.free_oldest();
  return nullptr;
}

void keep_or_free_block(void* block, size_t capacity) {
  if (!is_worth_keeping(capacity)) return free_block(block, capacity);
  const std::unique_lock lock(spares.mutex, std::try_to_lock);
  if (!lock) return free_block(block, capacity);
  while (spares.bytes + capacity > kMostBytes) spares.free_oldest();
  spares.oldest_first[spares.count++] = {block, capacity, Clock::now()};
  spares.bytes += capacity;
}

void free_spare_blocks(double idle_seconds) {
  const std::unique_lock lock(spares.mutex, std::try_to_lock);
  const auto is_idle = [&](const Spares::Spare& spare) {
    return std::chrono::duration<double>(Clock::now() - spare.since).count() >= idle_seconds;
  };
  while (lock && spares.count > 0 && is_idle(spares.oldest_first[0])) spares.free_oldest();
}

}  // namespace ortolan::impl
