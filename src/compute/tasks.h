#pragma once

#include "parallel/threads.h"

namespace ortolan::impl::compute {

/// In multiply-adds, a few microseconds: several times what it costs to hand work to another core.
inline constexpr int64_t kWorthSharing = 1 << 17;

/// Calls `task(index)` for each of 0..count-1, with denormals flushed. `multiply_adds` is the work of all together. If
/// that is little the caller does it alone, and small tasks are handed out several at a time.
void run_tasks(const Threads& threads, int64_t count, int64_t multiply_adds, FunctionRef<void(int64_t)> task);

}  // namespace ortolan::impl::compute
