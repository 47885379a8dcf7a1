#pragma once

#include "base/checked.h"

namespace ortolan::impl::compute {

/// Advances `count` cumulative sums that lie side by side through `steps` rows, `stride` apart. Each row of `terms` is
/// added to `totals`, which are then rounded into that row of `sums`.
void advance_running_sums(const float* terms, double* totals, float* sums, int64_t count, int64_t steps,
                          int64_t stride);

}  // namespace ortolan::impl::compute
