#include "parallel/errand.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "base/cancellation.h"
#include "base/check_cancelled.h"
#include "memory/budget.h"

namespace ortolan::impl {
namespace {

class Errand {
 public:
  Errand(std::function<void()> work, size_t memory_limit)
      : work_(std::move(work)), budget_(MemoryBudget::Work::Call, memory_limit) {}

  void run() {
    const Cancellation cancellation(&is_left_behind_, nullptr);
    const CancellationScope scope(&cancellation);
    const BudgetScope charged(&budget_);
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
      is_left_behind_ = true;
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
  std::atomic<bool> is_left_behind_ = false;
  std::exception_ptr failure_;
  std::mutex mutex_;
  std::condition_variable done_;
  bool is_done_ = false;
};

}  // namespace

void run_errand(std::function<void()> work) {
  if (CancellationScope::current() == nullptr) return work();
  const MemoryBudget* budget = BudgetScope::current();
  const auto errand = std::make_shared<Errand>(std::move(work), budget != nullptr ? budget->limit() : 0);
  try {
    std::thread([errand] { errand->run(); }).detach();
  } catch (const std::system_error&) {
    errand->run();  // Without a thread to spare, stopping waits for the work.
  }
  errand->await();
}

}  // namespace ortolan::impl
