#pragma once

#include <thread>

#include "parallel/threads.h"
#include "runtime/session.h"

namespace ortolan::impl::runtime {

/// The threads of one call. Before each chunk they look whether the caller wants it to stop, so a kernel that divides
/// its work can be cancelled without knowing of it.
class CallThreads final : public Threads {
 public:
  /// Serves a new call, made on this thread. The call runs on `usual` unless its options lend other threads.
  void begin(const Threads& usual, const RunOptions& options);

  int width() const override { return threads_->width(); }
  void run(int64_t count, FunctionRef<void(int64_t)> body) const override;

  /// Throws `Cancelled` if the call should stop. For any of its threads.
  void check_cancelled() const;

 private:
  void ask_caller_if_due() const;

  const Threads* threads_ = nullptr;
  const std::atomic<bool>* cancelled_ = nullptr;
  const std::function<bool()>* should_stop_ = nullptr;
  std::thread::id caller_;
  /// Only the caller's thread touches it.
  mutable int64_t next_question_ms_ = 0;
};

}  // namespace ortolan::impl::runtime
