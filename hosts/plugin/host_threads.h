#pragma once

#include <atomic>
#include <cstdint>

#include "base/system.h"
#include "ort.h"
#include "parallel/threads.h"

namespace ortolan::impl::plugin {

/// The host does not tell how many threads it has, so they are counted as they turn up.
class Census {
 public:
  /// All cores, until the host's threads have had time to turn up; then the most that came at once.
  int width() const;
  /// The most that are ever asked for.
  int limit() const { return cores_; }
  void record(int threads, int64_t nanoseconds);

 private:
  int cores_ = usable_cores();
  std::atomic<int> most_{1};
  std::atomic<int64_t> watched_ns_{0};
};

/// The host's threads, for one call of a fused node.
///
/// The host's own parallel loop costs too much for hundreds of small jobs. So one such loop gathers its threads into a
/// crew, which takes jobs as Ortolan's own pool does. Nothing waits for a thread that has not turned up.
class HostThreads final : public Threads {
 public:
  HostThreads(Ort ort, const OrtKernelContext* context, Census& census)
      : ort_(ort), context_(context), census_(&census), width_(census.width()) {}

  /// Runs `work` on this thread, with one crew for all its jobs. Outside it, each job gathers a crew of its own.
  void with_crew(FunctionRef<void()> work) const;
  /// How many jobs have been offered to a crew.
  int64_t job_count() const { return job_count_; }

  int width() const override { return width_; }
  void run(int64_t count, FunctionRef<void(int64_t)> body) const override;

 private:
  class Crew;

  Ort ort_;
  const OrtKernelContext* context_;
  Census* census_;
  int width_;
  mutable Crew* crew_ = nullptr;
  mutable int64_t job_count_ = 0;
};

}  // namespace ortolan::impl::plugin
