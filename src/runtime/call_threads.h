#pragma once

#include <optional>

#include "compute/float_mode.h"
#include "parallel/threads.h"

namespace ortolan::impl::runtime {

/// If it `flushes`, this thread and those that help it take denormal numbers for zero, for the length of a scope.
class FlushScope {
 public:
  explicit FlushScope(bool flushes);
  ~FlushScope();
  FlushScope(const FlushScope&) = delete;
  FlushScope& operator=(const FlushScope&) = delete;

 private:
  bool outer_;
  std::optional<compute::FlushDenormals> mode_;
};

/// The threads of one call: the pool's or a host's. Whichever of them runs a chunk does so on the caller's behalf, and
/// so hears when the call is cancelled, and charges its memory to the call.
class CallThreads final : public Threads {
 public:
  explicit CallThreads(const Threads& threads = single_thread()) : threads_(&threads) {}

  void use(const Threads& threads) { threads_ = &threads; }

  int width() const override { return threads_->width(); }
  void run(int64_t count, FunctionRef<void(int64_t)> body) const override;

 private:
  const Threads* threads_;
};

}  // namespace ortolan::impl::runtime
