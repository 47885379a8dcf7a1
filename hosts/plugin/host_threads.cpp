#include "host_threads.h"

#include <algorithm>
#include <chrono>
#include <exception>
#include <thread>
#include <utility>

#include "base/cpu.h"
#include "memory/scratch.h"
#include "parallel/job.h"
#include "parallel/spin.h"

namespace ortolan::impl::plugin {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int64_t kCensusNs = 20'000'000;
constexpr size_t kScratchKept = size_t{8} << 20;

}  // namespace

int Census::width() const {
  return std::min(watched_ns_.load(std::memory_order_relaxed) < kCensusNs ? cores_ : most_.load(), kMaxThreads);
}

void Census::record(int threads, int64_t nanoseconds) {
  for (int most = most_.load(); most < threads;) most_.compare_exchange_weak(most, threads);
  if (watched_ns_.load(std::memory_order_relaxed) < kCensusNs) watched_ns_ += nanoseconds;
}

/// Lives for one of the host's parallel loops, in which the thread that made it leads and the others serve.
class HostThreads::Crew {
 public:
  explicit Crew(FunctionRef<void()> work) : work_(work) {}

  /// One turn of the host's loop.
  void join() noexcept { std::this_thread::get_id() == leader_ ? lead() : serve(); }

  void lead() noexcept {
    if (phase_.load() != Phase::Gathering) return;
    phase_.store(Phase::Working);
    try {
      work_();
    } catch (...) {
      failure_ = std::current_exception();
    }
    phase_.store(Phase::Done);
    announce();
  }

  /// Returns false, with nothing run, within another job.
  bool try_run(int64_t count, int width, const FunctionRef<void(int64_t)>& body) {
    if (!job_.try_acquire()) return false;
    job_.publish(count, width, body);
    announce();
    job_.work(0);
    job_.finish();
    return true;
  }

  int size() const { return size_.load(); }
  const std::exception_ptr& failure() const { return failure_; }

 private:
  enum class Phase : uint8_t { Gathering, Working, Done };

  void announce() {
    epoch_.fetch_add(1);
    epoch_.notify_all();
  }

  void serve() {
    // A crew whose leader has no turn must disperse, so that the loop ends.
    for (const auto deadline = Clock::now() + kLongestSpin; phase_.load() == Phase::Gathering; spin_pause()) {
      if (Clock::now() > deadline) return;
    }
    if (phase_.load() == Phase::Done) return;
    const int rank = size_++;
    for (uint32_t seen = epoch_.load(); phase_.load() != Phase::Done; seen = epoch_.load()) {
      job_.work(rank);
      if (!spin_until_changed(epoch_, seen, Clock::now() + kLongestSpin)) epoch_.wait(seen);
    }
    trim_scratch(kScratchKept);
  }

  Job job_;
  FunctionRef<void()> work_;
  std::thread::id leader_ = std::this_thread::get_id();
  std::exception_ptr failure_;
  std::atomic<int> size_{1};
  std::atomic<Phase> phase_{Phase::Gathering};
  std::atomic<uint32_t> epoch_{0};
};

void HostThreads::with_crew(FunctionRef<void()> work) const {
  const Clock::time_point start = Clock::now();
  Crew crew(work);
  crew_ = &crew;
  const auto join = [](void* joined, size_t /*turn*/) { static_cast<Crew*>(joined)->join(); };
  // Whether the loop fails or gives this thread no turn, the work is then done alone.
  ort_->ReleaseStatus(ort_->KernelContext_ParallelFor(context_, join, census_->limit(), 0, &crew));
  crew.lead();
  crew_ = nullptr;
  census_->record(crew.size(), std::chrono::nanoseconds(Clock::now() - start).count());
  if (crew.failure()) std::rethrow_exception(crew.failure());
}

void HostThreads::run(int64_t count, FunctionRef<void(int64_t)> body) const {
  if (width_ == 1 || count <= 1 || count > Job::kMaxChunks) return single_thread().run(count, body);
  if (crew_ == nullptr) return with_crew([&] { run(count, body); });
  if (!crew_->try_run(count, static_cast<int>(std::min<int64_t>(width_, count)), body))
    return single_thread().run(count, body);
  ++job_count_;
}

}  // namespace ortolan::impl::plugin
