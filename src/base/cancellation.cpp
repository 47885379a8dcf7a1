#include "base/cancellation.h"

#include <utility>

#include "base/check_cancelled.h"
#include "base/error.h"
#include "base/system.h"

namespace ortolan::impl {
namespace {

constexpr int64_t kMsBetweenQuestions = 100;

thread_local const Cancellation* this_threads = nullptr;

}  // namespace

Cancellation::Cancellation(const std::atomic<bool>* flag, const std::function<bool()>* should_stop)
    : flag_(flag), should_stop_(should_stop), caller_(std::this_thread::get_id()) {
  if (should_stop_ != nullptr) next_question_ms_ = coarse_clock_ms() + kMsBetweenQuestions;
}

void Cancellation::check() const {
  if (flag_ != nullptr && flag_->load(std::memory_order_relaxed)) {
    fail(ErrorCode::Cancelled, "the call was asked to stop. Clear the run options' terminate flag to run again.");
  }
  if (should_stop_ == nullptr) return;
  if (!was_told_to_stop_ && std::this_thread::get_id() == caller_ && coarse_clock_ms() >= next_question_ms_) {
    const CancellationScope not_asked_again(nullptr);
    was_told_to_stop_ = (*should_stop_)();
    next_question_ms_ = coarse_clock_ms() + kMsBetweenQuestions;
  }
  if (was_told_to_stop_) fail(ErrorCode::Cancelled, "the call stopped, since the run options' should_stop said so.");
}

CancellationScope::CancellationScope(const Cancellation* cancellation)
    : outer_(std::exchange(this_threads, cancellation)) {}

CancellationScope::~CancellationScope() { this_threads = outer_; }

const Cancellation* CancellationScope::current() { return this_threads; }

void check_cancelled() {
  if (this_threads != nullptr) this_threads->check();
}

}  // namespace ortolan::impl
