#pragma once

#include "base/call_context.h"
#include "base/check_cancelled.h"
#include "parallel/threads.h"

namespace ortolan::impl {

/// The threads of one call: the pool's or a host's. Whichever of them runs a chunk does so in the caller's context.
class CallThreads final : public Threads {
 public:
  explicit CallThreads(const Threads& threads = single_thread()) : threads_(&threads) {}

  void use(const Threads& threads) { threads_ = &threads; }

  int width() const override { return threads_->width(); }

  void run(int64_t count, FunctionRef<void(int64_t)> body) const override {
    if (count == 1 || width() == 1) return single_thread().run(count, body);
    threads_->run(count, [body, context = call_context()](int64_t chunk) {
      const CallScope scope(context);
      check_cancelled();
      body(chunk);
    });
  }

 private:
  const Threads* threads_;
};

}  // namespace ortolan::impl
