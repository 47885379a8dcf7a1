#include "parallel/job.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "base/cpu.h"
#include "parallel/foresight.h"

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
  for (int seat = 0; seat < width; ++seat) {
    const auto begin = static_cast<uint64_t>(ceil_div(count * seat, width));
    const auto end = static_cast<uint64_t>(ceil_div(count * (seat + 1), width));
    runs_[seat].bounds.store(end * kHighOne + begin, std::memory_order_release);
  }
}

bool Job::has_chunks() const {
  return std::any_of(runs_.begin(), runs_.begin() + width(), [](const Run& run) {
    const uint64_t bounds = run.bounds.load(std::memory_order_relaxed);
    return bounds % kHighOne < bounds / kHighOne;
  });
}

int64_t Job::claim(Run& run, bool from_front) {
  uint64_t bounds = run.bounds.load(std::memory_order_relaxed);
  while (bounds % kHighOne < bounds / kHighOne) {
    const uint64_t rest = from_front ? bounds + 1 : bounds - kHighOne;
    if (run.bounds.compare_exchange_weak(bounds, rest, std::memory_order_acquire, std::memory_order_relaxed)) {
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

bool Job::work(int seat) {
  const int width = width_.load(std::memory_order_relaxed);
  if (seat >= width) return false;
  int64_t done = 0;
  for (int turn = 0; turn < width; ++turn) {
    Run& run = runs_[(seat + turn) % width];
    for (int64_t chunk = claim(run, turn == 0); chunk != kNoChunk; chunk = claim(run, turn == 0)) {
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
      if (!fetch_foreseen()) spin_pause();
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
