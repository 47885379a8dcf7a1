#include "runtime/call_threads.h"

#include "base/cancellation.h"
#include "base/check_cancelled.h"
#include "base/memory_budget.h"

namespace ortolan::impl::runtime {

void CallThreads::run(int64_t count, FunctionRef<void(int64_t)> body) const {
  if (count == 1 || width() == 1) return single_thread().run(count, body);
  threads_->run(count,
                [body, cancellation = CancellationScope::current(), budget = BudgetScope::current()](int64_t chunk) {
                  const CancellationScope scope(cancellation);
                  const BudgetScope charged(budget);
                  check_cancelled();
                  body(chunk);
                });
}

}  // namespace ortolan::impl::runtime
