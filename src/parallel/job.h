#pragma once

#include <array>
#include <atomic>
#include <exception>

#include "base/checked.h"
#include "base/cpu.h"
#include "base/function_ref.h"

namespace ortolan::impl {

inline constexpr int kMaxThreads = 256;

/// A place where one caller at a time offers chunks to the pool's workers.
///
/// The chunks are dealt into one range for each thread. A thread takes from the front of its own, so that it walks
/// memory in order and claims without contention, and then steals from the back of the others'.
/// A job outlives its callers, so a worker that comes late finds empty ranges and never a dangling pointer.
class Job {
 public:
  static constexpr int64_t kMaxChunks = INT32_MAX;

  bool try_acquire() { return !taken_.exchange(true, std::memory_order_acquire); }

  /// How many threads may work on the latest offer. They have the ranks 0..width-1, and the caller has 0.
  int width() const { return width_.load(std::memory_order_relaxed); }

  /// Whether a thread that came now would find work.
  bool has_chunks() const;

  /// Offers the chunks. The caller holds the job.
  void publish(int64_t count, int width, const FunctionRef<void(int64_t)>& body);

  /// Runs chunks as the thread of this `rank` until none is left to claim. Returns whether it ran any.
  bool work(int rank);

  /// Waits for the chunks that others claimed, gives up the job, and throws what a chunk threw.
  void finish();

 private:
  struct alignas(kCacheLine) Range {
    std::atomic<uint64_t> bounds{0};  // The first chunk in the low half, the end in the high half.
  };

  static int64_t claim(Range& range, bool from_front);
  void run_chunk(int64_t chunk);

  alignas(kCacheLine) std::atomic<int> width_{0};
  const FunctionRef<void(int64_t)>* body_ = nullptr;
  alignas(kCacheLine) std::atomic<int64_t> unfinished_{0};
  alignas(kCacheLine) std::atomic<bool> taken_{false};
  std::atomic<bool> failed_{false};
  std::exception_ptr failure_;
  std::array<Range, kMaxThreads> ranges_;
};

}  // namespace ortolan::impl
