#pragma once

#include <array>

// A decoder reads the same weights in the same order for every token, in jobs so short that a worker spends a fifth of
// its time between them. So each thread remembers which weights followed which, and prefetches them while it waits.

namespace ortolan::impl::compute {

/// Tells that this thread is about to read two streams from `starts`, as its part of `weights`. Only a job's first call
/// counts. The memory may be freed at any time afterwards, since a prefetch never faults.
void record_weight_read(const void* weights, std::array<const void*, 2> starts);

}  // namespace ortolan::impl::compute
