#include "parallel/job.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "parallel/spin.h"

namespace ortolan::impl {
namespace {

constexpr int64_t kNoChunk = -1;
constexpr uint64_t kHighOne = uint64_t{1} << 32;
constexpr int kSpinsBeforeYield = 4096;

}  // namespace

void Job::publish(int64_t count, int width, const FunctionRef<void(int64_t)>& body) {
  body_ = &body;
  unfinished_.store(count, std::memory_order_relaxed);
  width_.store(width, std::memory_order_relaxed);
  for (int rank = 0; rank < width; ++rank) {
    const auto begin = static_cast<uint64_t>(ceil_div(count * rank, width));
    const auto end = static_cast<uint64_t>(ceil_div(count * (rank + 1), width));
    ranges_[rank].bounds.store(end * kHighOne + begin, std::memory_order_release);
  }
}

bool Job::has_chunks() const {
  return std::any_of(ranges_.begin(), ranges_.begin() + width(), [](const Range& range) {
    const uint64_t bounds = range.bounds.load(std::memory_order_relaxed);
    return bounds % kHighOne < bounds / kHighOne;
  });
}

int64_t Job::claim(Range& range, bool from_front) {
  uint64_t bounds = range.bounds.load(std::memory_order_relaxed);
  while (bounds % kHighOne < bounds / kHighOne) {
    const uint64_t rest = from_front ? bounds + 1 : bounds - kHighOne;
    if (range.bounds.compare_exchange_weak(bounds, rest, std::memory_order_acquire, std::memory_order_relaxed)) {
      return static_cast<int64_t>(from_front ? bounds % kHighOne : rest / kHighOne);
    }
  }
  return kNoChunk;
}

void Job::run_chunk(int64_t chunk) {
  if (failed_.load(std::memory_order_relaxed)) return;
  try {
    (*body_)(chunk);
  } catch (...) {
    if (!failed_.exchange(true)) failure_ = std::current_exception();
  }
}

bool Job::work(int rank) {
  const int width = width_.load(std::memory_order_relaxed);
  if (rank >= width) return false;
  int64_t done = 0;
  for (int turn = 0; turn < width; ++turn) {
    Range& range = ranges_[(rank + turn) % width];
    for (int64_t chunk = claim(range, turn == 0); chunk != kNoChunk; chunk = claim(range, turn == 0)) {
      run_chunk(chunk);
      ++done;
    }
  }
  if (done > 0) unfinished_.fetch_sub(done, std::memory_order_release);
  return done > 0;
}

void Job::finish() {
  for (int64_t spins = 0; unfinished_.load(std::memory_order_acquire) != 0; ++spins) {
    // After a long wait the straggler has probably lost its core: offer it this one.
    if (spins < kSpinsBeforeYield) {
      spin_once();
    } else {
      std::this_thread::yield();
    }
  }
  const std::exception_ptr failure = std::exchange(failure_, nullptr);
  failed_.store(false, std::memory_order_relaxed);
  taken_.store(false, std::memory_order_release);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace ortolan::impl
