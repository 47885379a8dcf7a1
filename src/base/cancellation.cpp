#include "base/cancellation.h"

#include "base/call_context.h"
#include "base/check_cancelled.h"
#include "base/error.h"
#include "base/system.h"

namespace ortolan::impl {
namespace {

constexpr int64_t kMsBetweenPolls = 100;

}  // namespace

Cancellation::Cancellation(const std::atomic<bool>* flag, const std::function<bool()>* should_stop)
    : flag_(flag), should_stop_(should_stop), caller_(std::this_thread::get_id()) {
  if (should_stop_ != nullptr) next_poll_ms_ = coarse_clock_ms() + kMsBetweenPolls;
}

void Cancellation::check() const {
  if (flag_ != nullptr && flag_->load(std::memory_order_relaxed)) {
    fail(ErrorCode::Cancelled, "the call was asked to stop. Clear the run options' terminate flag to run again.");
  }
  if (should_stop_ == nullptr) return;
  if (!was_told_to_stop_ && std::this_thread::get_id() == caller_ && coarse_clock_ms() >= next_poll_ms_) {
    const CallScope not_asked_again(&CallContext::cancellation, nullptr);
    was_told_to_stop_ = (*should_stop_)();
    next_poll_ms_ = coarse_clock_ms() + kMsBetweenPolls;
  }
  if (was_told_to_stop_) fail(ErrorCode::Cancelled, "the call stopped, since the run options' should_stop said so.");
}

void check_cancelled() {
  if (const Cancellation* cancellation = call_context().cancellation) cancellation->check();
}

}  // namespace ortolan::impl
