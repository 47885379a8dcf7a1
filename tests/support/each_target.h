#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

#include "compute/target.h"

namespace ortolan::impl::testing {

/// Whether this machine has the target. Under an emulator, ORTOLAN_TEST_BEST_TARGET saves the time of all but the best.
inline bool is_tested(compute::Target target) {
  const std::vector<compute::Target> supported = compute::supported_targets();
  if (std::getenv("ORTOLAN_TEST_BEST_TARGET") != nullptr) return target == supported.back();
  return std::ranges::count(supported, target) > 0;
}

/// Runs `body` once on each target that is tested.
template <class Body>
void for_each_target(Body body) {
  const compute::Target before = compute::current_target();
  for (const compute::Target target : compute::supported_targets()) {
    if (!is_tested(target)) continue;
    SCOPED_TRACE(to_string(target));
    compute::set_current_target(target);
    body();
  }
  compute::set_current_target(before);
}

}  // namespace ortolan::impl::testing
