#include "parallel/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>

#include "base/machine.h"
#include "base/scratch.h"
#include "parallel/job.h"

namespace ortolan::impl {
namespace {

using Clock = std::chrono::steady_clock;

// Callers beyond this many at once run their jobs alone: the cores are busy anyway.
constexpr int kMaxCallers = 8;
// Longer than the serial gaps inside a call, since waking a sleeper costs tens of microseconds.
constexpr auto kSpinTime = std::chrono::microseconds(250);
constexpr size_t kScratchKeptAsleep = size_t{4} << 20;

thread_local bool inside_job = false;

class Pool {
 public:
  /// The pool is never destroyed, so that exit need not wait for its workers. A forked child has none, and starts anew.
  static Pool& instance() {
    static std::atomic<Pool*> current{nullptr};
    [[maybe_unused]] static const bool kForkAware = (on_fork_in_child([] { current.store(nullptr); }), true);
    Pool* pool = current.load(std::memory_order_acquire);
    if (pool != nullptr) return *pool;
    auto fresh = std::make_unique<Pool>();
    return current.compare_exchange_strong(pool, fresh.get()) ? *fresh.release() : *pool;
  }

  /// Returns false, with nothing run, if too many callers are here already.
  bool try_run(int64_t count, int width, const FunctionRef<void(int64_t)>& body) {
    auto* const job = std::find_if(jobs_.begin(), jobs_.end(), [](Job& each) { return each.try_acquire(); });
    if (job == jobs_.end()) return false;
    if (workers_.load(std::memory_order_relaxed) < width - 1) grow(width - 1);
    job->publish(count, width, body);
    announce();
    inside_job = true;
    job->work(0);
    inside_job = false;
    job->finish();
    return true;
  }

 private:
  void grow(int workers) {
    const std::scoped_lock lock(mutex_);
    while (workers_ < workers) {
      try {
        std::thread([this, index = workers_++] { serve(index); }).detach();
      } catch (const std::system_error&) {
        continue;  // The system allows no more threads; those that exist steal the missing one's chunks.
      }
    }
  }

  void announce() {
    announcements_.fetch_add(1);
    if (sleepers_.load() == 0) return;
    const std::scoped_lock lock(mutex_);
    wake_.notify_all();
  }

  /// Each job starts its seats at a different worker, so that narrow jobs of several callers spread over the pool.
  bool work_on_all_jobs(int index) {
    const int workers = workers_.load(std::memory_order_relaxed);
    bool worked = false;
    for (int j = 0; j < kMaxCallers; ++j) worked |= jobs_[j].work(1 + (index + j * workers / kMaxCallers) % workers);
    return worked;
  }

  [[noreturn]] void serve(int index) {
    inside_job = true;
    for (auto sleep_at = Clock::now() + kSpinTime;;) {
      const uint64_t seen = announcements_.load();
      if (work_on_all_jobs(index)) sleep_at = Clock::now() + kSpinTime;
      if (spin_for_news(seen, sleep_at)) continue;
      sleep_for_news(seen);
      sleep_at = Clock::now() + kSpinTime;
    }
  }

  bool spin_for_news(uint64_t seen, Clock::time_point deadline) const {
    do {
      for (int spin = 0; spin < 64; ++spin) {
        if (announcements_.load(std::memory_order_relaxed) != seen) return true;
        spin_pause();
      }
    } while (Clock::now() < deadline);
    return false;
  }

  void sleep_for_news(uint64_t seen) {
    trim_scratch(kScratchKeptAsleep);
    std::unique_lock lock(mutex_);
    ++sleepers_;
    wake_.wait(lock, [&] { return announcements_.load() != seen; });
    --sleepers_;
  }

  std::array<Job, kMaxCallers> jobs_;
  alignas(kAlignment) std::atomic<uint64_t> announcements_{0};
  alignas(kAlignment) std::atomic<int> sleepers_{0};
  std::atomic<int> workers_{0};
  std::mutex mutex_;
  std::condition_variable wake_;
};

}  // namespace

PoolThreads::PoolThreads(int width) : width_(std::min(width > 0 ? width : usable_cores(), kMaxThreads)) {}

void PoolThreads::run(int64_t count, FunctionRef<void(int64_t)> body) const {
  const bool worth_sharing = width_ > 1 && count > 1 && count <= Job::kMaxChunks && !inside_job;
  if (worth_sharing && Pool::instance().try_run(count, static_cast<int>(std::min<int64_t>(width_, count)), body))
    return;
  single_thread().run(count, body);
}

}  // namespace ortolan::impl
