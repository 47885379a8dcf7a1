#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <thread>

namespace ortolan::impl {

/// The ways in which a caller may stop one call. Either may be null.
class Cancellation {
 public:
  /// `should_stop` is asked on this thread alone, about ten times a second.
  Cancellation(const std::atomic<bool>* flag, const std::function<bool()>* should_stop);

  void check() const;

 private:
  const std::atomic<bool>* flag_;
  const std::function<bool()>* should_stop_;
  std::thread::id caller_;
  mutable int64_t next_question_ms_ = 0;
  /// Passes the answer of `should_stop` on to the other threads.
  mutable std::atomic<bool> was_told_to_stop_ = false;
};

/// For the length of a scope, this thread works for the call with this cancellation, or for none if it is null.
class CancellationScope {
 public:
  explicit CancellationScope(const Cancellation* cancellation);
  ~CancellationScope();
  CancellationScope(const CancellationScope&) = delete;
  CancellationScope& operator=(const CancellationScope&) = delete;

  /// Null outside any scope.
  static const Cancellation* current();

 private:
  const Cancellation* outer_;
};

}  // namespace ortolan::impl
