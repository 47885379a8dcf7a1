#pragma once

#include "base/checked.h"
#include "base/function_ref.h"

namespace ortolan::impl {

/// The threads that one call may use. An interface, so that a host can lend its own pool.
class Threads {
 public:
  virtual ~Threads() = default;

  /// How many threads would take part now, which may change at any time. It may guide how outputs are divided, never
  /// the order of a sum.
  virtual int width() const = 0;

  /// Calls `body(chunk)` for each of 0..count-1 and waits. Neighbouring chunks tend to run on one thread, in order.
  /// The caller takes part, and a nested call runs inline. If bodies throw, so does this.
  virtual void run(int64_t count, FunctionRef<void(int64_t chunk)> body) const = 0;
};

/// Runs everything on the caller.
const Threads& single_thread();

/// Calls `body(begin, end)` on ranges that cover 0..count-1. The ranges depend on the number of threads.
/// `cost` is the work in one item, counted in elements that a simple vector loop touches. Small work stays on the
/// caller.
void parallel_for(const Threads& threads, int64_t count, int64_t cost,
                  FunctionRef<void(int64_t begin, int64_t end)> body);

}  // namespace ortolan::impl
