#include "parallel/thread_pool.h"

#include <algorithm>
#include <cfenv>
#include <chrono>
#include <mutex>
#include <system_error>
#include <thread>

#include "base/cpu.h"
#include "base/fork.h"
#include "base/system.h"
#include "base/thread.h"
#include "memory/scratch.h"
#include "parallel/callers.h"
#include "parallel/job.h"
#include "parallel/spin.h"

namespace ortolan::impl {
namespace {

using Clock = std::chrono::steady_clock;

// Callers beyond this many at once run their jobs alone: the cores are busy anyway.
constexpr int kMaxCallers = 8;
constexpr Clock::duration kSpinOfWholePool = std::chrono::microseconds(1500);
constexpr int kWokenByEach = 2;
constexpr size_t kScratchKeptAsleep = size_t{4} << 20;

thread_local bool inside_job = false;
thread_local bool inside_call = false;

class Pool;
std::atomic<Pool*> current_pool{nullptr};
[[maybe_unused]] const bool kForkAware = (on_fork_in_child([] { current_pool.store(nullptr); }), true);

class Pool {
 public:
  /// The pool is never destroyed, so that exit need not wait for its workers. A forked child has none, and starts anew.
  static Pool& instance() {
    Pool* pool = current_pool.load(std::memory_order_acquire);
    if (pool != nullptr) return *pool;
    auto fresh = std::make_unique<Pool>();
    return current_pool.compare_exchange_strong(pool, fresh.get()) ? *fresh.release() : *pool;
  }

  Callers& callers() { return callers_; }

  /// How many of `wanted` threads would work on a job now, its caller among them.
  int free_width(int wanted) {
    return std::min(wanted, 1 + workers_with_a_core(std::max(wanted - 1, workers_.load(std::memory_order_relaxed))));
  }

  /// Returns false, with nothing run, if too many callers are here already.
  bool try_run(int64_t count, int width, const FunctionRef<void(int64_t)>& body) {
    if (workers_.load(std::memory_order_relaxed) < width - 1) grow(width - 1);
    const int helpers = workers_with_a_core(workers_.load(std::memory_order_relaxed));
    if (helpers == 0) return false;
    auto* const job = std::find_if(jobs_.begin(), jobs_.end(), [](Job& each) { return each.try_acquire(); });
    if (job == jobs_.end()) return false;
    if (helpers_.load(std::memory_order_relaxed) != helpers) helpers_.store(helpers, std::memory_order_relaxed);
    job->publish(count, std::min(width, helpers + 1), body);
    epoch_.fetch_add(1);
    wake(static_cast<int>(job - jobs_.begin()));
    inside_job = true;
    job->work(0);
    inside_job = false;
    job->finish();
    return true;
  }

 private:
  static constexpr int kAsleep = -1;

  /// A worker without a core of its own would only take turns with a caller, and hold up whoever waits for its chunk.
  /// A pool that was asked for more threads than there are cores is taken at its word.
  int workers_with_a_core(int workers) {
    return std::clamp(std::max(cores_, workers + 1) - callers_.count(), 0, workers);
  }

  void grow(int workers) {
    const std::scoped_lock lock(mutex_);
    while (workers_ < workers) {
      try {
        start_thread([this, index = workers_++] {
          // A thread inherits the floating-point mode of its maker, which may be flushing denormals just then.
          std::fesetenv(FE_DFL_ENV);
          serve(index);
        });
      } catch (const std::system_error&) {
        continue;  // The system allows no more threads; those that exist steal the missing one's chunks.
      }
    }
  }

  /// Each job gives rank 1 to a different worker, so that narrow jobs of several callers spread over the pool.
  static int first_worker(int job, int workers) { return job * workers / kMaxCallers; }

  /// Wakes a few sleepers that have a rank in the job. They wake more, so no thread pays for all.
  void wake(int job) {
    if (sleepers_.load() == 0) return;
    const int workers = helpers_.load(std::memory_order_relaxed);
    const int ranks = jobs_[job].width();
    for (int rank = 1, woken = 0; rank < ranks && woken < kWokenByEach; ++rank) {
      std::atomic<int>& state = states_[(first_worker(job, workers) + rank - 1) % workers];
      int expected = kAsleep;
      if (state.load() != kAsleep || !state.compare_exchange_strong(expected, job)) continue;
      state.notify_one();
      ++woken;
    }
  }

  bool work_on_all_jobs(int index) {
    const int workers = helpers_.load(std::memory_order_relaxed);
    bool worked = false;
    for (int job = 0; job < kMaxCallers && index < workers; ++job) {
      worked |= jobs_[job].work(1 + (index + workers - first_worker(job, workers)) % workers);
    }
    return worked;
  }

  /// After short work a wide pool spins less, so that a small model now and then costs next to nothing.
  Clock::time_point end_of_spin(Clock::time_point woke) const {
    const Clock::time_point now = Clock::now();
    const Clock::duration share = kSpinOfWholePool / workers_.load(std::memory_order_relaxed);
    return now + std::min(kLongestSpin, std::max(share, now - woke));
  }

  [[noreturn]] void serve(int index) {
    inside_job = true;
    for (;;) {
      const Clock::time_point woke = Clock::now();
      Clock::time_point sleep_at = end_of_spin(woke);
      uint32_t seen = 0;
      do {
        seen = epoch_.load();
        if (work_on_all_jobs(index)) sleep_at = end_of_spin(woke);
      } while (spin_until_changed(epoch_, seen, sleep_at));
      sleep_until_woken(index, seen);
    }
  }

  void sleep_until_woken(int index, uint32_t seen) {
    trim_scratch(kScratchKeptAsleep);
    std::atomic<int>& state = states_[index];
    state.store(kAsleep);
    ++sleepers_;
    // A job that was published before this worker counted as asleep has not woken it.
    if (epoch_.load() == seen || !work_on_all_jobs(index)) state.wait(kAsleep);
    --sleepers_;
    if (const int job = state.exchange(0); job != kAsleep && jobs_[job].has_chunks()) wake(job);
  }

  std::array<Job, kMaxCallers> jobs_;
  Callers callers_;
  /// Counts the jobs that have been published.
  alignas(kCacheLine) std::atomic<uint32_t> epoch_{0};
  alignas(kCacheLine) std::atomic<int> sleepers_{0};
  std::atomic<int> workers_{0};
  /// So many of the first workers take jobs.
  std::atomic<int> helpers_{1};
  int cores_ = usable_cores();
  std::mutex mutex_;
  /// Of each worker: `kAsleep`, or else the job that it was last woken for.
  alignas(kCacheLine) std::array<std::atomic<int>, kMaxThreads> states_{};
};

}  // namespace

BusyCaller::BusyCaller() : callers_(inside_job || inside_call ? nullptr : &Pool::instance().callers()) {
  if (callers_ == nullptr) return;
  inside_call = true;
  callers_->enter();
}

BusyCaller::~BusyCaller() {
  if (callers_ == nullptr) return;
  callers_->leave();
  inside_call = false;
}

PoolThreads::PoolThreads(int width) : width_(std::min(width > 0 ? width : usable_cores(), kMaxThreads)) {}

int PoolThreads::width() const { return width_ == 1 ? 1 : Pool::instance().free_width(width_); }

void PoolThreads::run(int64_t count, FunctionRef<void(int64_t)> body) const {
  const bool worth_sharing = width_ > 1 && count > 1 && count <= Job::kMaxChunks && !inside_job;
  if (worth_sharing && Pool::instance().try_run(count, static_cast<int>(std::min<int64_t>(width_, count)), body))
    return;
  single_thread().run(count, body);
}

}  // namespace ortolan::impl
