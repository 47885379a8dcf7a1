#pragma once

#include "parallel/threads.h"

namespace ortolan::impl::runtime {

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
