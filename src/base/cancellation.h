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
  mutable int64_t next_poll_ms_ = 0;
  /// Passes the answer of `should_stop` on to the other threads.
  mutable std::atomic<bool> was_told_to_stop_ = false;
};

}  // namespace ortolan::impl
