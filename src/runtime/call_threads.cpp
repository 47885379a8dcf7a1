#include "runtime/call_threads.h"

#include "base/cancellation.h"
#include "base/check_cancelled.h"

namespace ortolan::impl::runtime {

void CallThreads::run(int64_t count, FunctionRef<void(int64_t)> body) const {
  if (count == 1 || width() == 1) return single_thread().run(count, body);
  threads_->run(count, [body, cancellation = CancellationScope::current()](int64_t chunk) {
    const CancellationScope scope(cancellation);
    check_cancelled();
    body(chunk);
  });
}

}  // namespace ortolan::impl::runtime
