#include "background.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <thread>

#include "base/fork.h"
#include "base/thread.h"

namespace ortolan::library {
namespace {

/// Its threads end when it runs empty, so an idle process has none to stop at exit.
class Queue {
 public:
  void add(std::function<void()> job) {
    const std::scoped_lock lock(mutex_);
    if (workers_ < most_workers_) {
      impl::start_thread([this] { work(); });
      ++workers_;
    }
    jobs_.push_back(std::move(job));
  }

 private:
  void work() {
    while (const std::function<void()> job = next_or_retire()) job();
  }

  std::function<void()> next_or_retire() {
    const std::scoped_lock lock(mutex_);
    if (jobs_.empty()) {
      --workers_;
      return nullptr;
    }
    std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    return job;
  }

  const unsigned most_workers_ = std::max(1U, std::thread::hardware_concurrency());
  std::mutex mutex_;
  std::deque<std::function<void()>> jobs_;
  unsigned workers_ = 0;
};

}  // namespace

void run_in_background(std::function<void()> job) {
  // Never destroyed, since a thread may still be leaving it at exit. A forked child has none of its parent's threads,
  // and must not repeat their jobs.
  static Queue* queue = (impl::on_fork_in_child([] { queue = new Queue; }), new Queue);
  queue->add(std::move(job));
}

}  // namespace ortolan::library
