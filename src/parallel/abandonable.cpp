#include "parallel/abandonable.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "base/call_context.h"
#include "base/cancellation.h"
#include "base/check_cancelled.h"
#include "base/thread.h"
#include "memory/budget.h"

namespace ortolan::impl {
namespace {

class Task {
 public:
  Task(std::function<void()> work, size_t memory_limit)
      : work_(std::move(work)), budget_(MemoryBudget::Work::Call, memory_limit) {}

  void run() {
    const Cancellation cancellation(&is_abandoned_, nullptr);
    const CallScope scope({.cancellation = &cancellation, .budget = &budget_});
    try {
      work_();
    } catch (...) {
      failure_ = std::current_exception();
    }
    const std::scoped_lock lock(mutex_);
    is_done_ = true;
    done_.notify_one();
  }

  void await() {
    try {
      while (!ends_soon()) check_cancelled();
    } catch (...) {
      is_abandoned_ = true;
      throw;
    }
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  bool ends_soon() {
    std::unique_lock lock(mutex_);
    return done_.wait_for(lock, std::chrono::milliseconds(10), [&] { return is_done_; });
  }

  std::function<void()> work_;
  MemoryBudget budget_;
  std::atomic<bool> is_abandoned_ = false;
  std::exception_ptr failure_;
  std::mutex mutex_;
  std::condition_variable done_;
  bool is_done_ = false;
};

}  // namespace

void run_abandonable(std::function<void()> work) {
  if (call_context().cancellation == nullptr) return work();
  const MemoryBudget* budget = call_context().budget;
  const auto task = std::make_shared<Task>(std::move(work), budget != nullptr ? budget->limit() : 0);
  try {
    start_thread([task] { task->run(); });
  } catch (const std::system_error&) {
    task->run();  // Without a thread to spare, stopping waits for the work.
  }
  task->await();
}

}  // namespace ortolan::impl
