#include "runtime/call_threads.h"

#include "base/error.h"
#include "base/machine.h"

namespace ortolan::impl::runtime {
namespace {

constexpr int64_t kMsBetweenQuestions = 100;

}  // namespace

void CallThreads::begin(const Threads& usual, const RunOptions& options) {
  threads_ = options.threads != nullptr ? options.threads : &usual;
  cancelled_ = options.cancelled;
  should_stop_ = options.should_stop;
  if (should_stop_ == nullptr) return;
  caller_ = std::this_thread::get_id();
  next_question_ms_ = coarse_clock_ms() + kMsBetweenQuestions;
}

void CallThreads::run(int64_t count, FunctionRef<void(int64_t)> body) const {
  threads_->run(count, [this, body](int64_t chunk) {
    check_cancelled();
    body(chunk);
  });
}

void CallThreads::check_cancelled() const {
  if (cancelled_ != nullptr && cancelled_->load(std::memory_order_relaxed)) {
    fail(ErrorCode::Cancelled, "the call was asked to stop. Clear the run options' terminate flag to run again.");
  }
  if (should_stop_ != nullptr && std::this_thread::get_id() == caller_) ask_caller_if_due();
}

void CallThreads::ask_caller_if_due() const {
  if (coarse_clock_ms() < next_question_ms_) return;
  if ((*should_stop_)()) fail(ErrorCode::Cancelled, "the call stopped, since the run options' should_stop said so.");
  next_question_ms_ = coarse_clock_ms() + kMsBetweenQuestions;
}

}  // namespace ortolan::impl::runtime
