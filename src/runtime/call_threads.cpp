#include "runtime/call_threads.h"

#include <utility>

#include "base/cancellation.h"
#include "base/check_cancelled.h"
#include "memory/budget.h"

namespace ortolan::impl::runtime {

FlushScope::FlushScope(bool flushes) : outer_(std::exchange(compute::always_flushes, flushes)) {
  if (flushes) mode_.emplace();
}

FlushScope::~FlushScope() { compute::always_flushes = outer_; }

void CallThreads::run(int64_t count, FunctionRef<void(int64_t)> body) const {
  if (count == 1 || width() == 1) return single_thread().run(count, body);
  threads_->run(count, [body, cancellation = CancellationScope::current(), budget = BudgetScope::current(),
                        flushes = compute::always_flushes](int64_t chunk) {
    const CancellationScope scope(cancellation);
    const BudgetScope charged(budget);
    const FlushScope flush(flushes);
    check_cancelled();
    body(chunk);
  });
}

}  // namespace ortolan::impl::runtime
