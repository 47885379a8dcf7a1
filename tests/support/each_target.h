#pragma once

#include <gtest/gtest.h>

#include <cstdlib>

#include "compute/target.h"

namespace ortolan::impl::testing {

/// Runs `body` once on each target that this machine has. Under an emulator, ORTOLAN_TEST_BEST_TARGET saves the time of
/// all but the best.
template <class Body>
void for_each_target(Body body) {
  const compute::Target before = compute::current_target();
  for (const compute::Target target : compute::supported_targets()) {
    if (target != before && std::getenv("ORTOLAN_TEST_BEST_TARGET") != nullptr) continue;
    SCOPED_TRACE(to_string(target));
    compute::set_current_target(target);
    body();
  }
  compute::set_current_target(before);
}

}  // namespace ortolan::impl::testing
