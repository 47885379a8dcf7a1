#pragma once

#include "base/checked.h"

namespace ortolan::impl::compute {

/// One step of `count` cumulative sums that lie side by side: adds `terms` to `totals`, and rounds these into `sums`.
void advance_running_sums(const float* terms, double* totals, float* sums, int64_t count);

}  // namespace ortolan::impl::compute
