#pragma once

#include <gtest/gtest.h>

#include "compute/target.h"

namespace ortolan::impl::testing {

/// Runs `body` once on each target that this machine has.
template <class Body>
void for_each_target(Body body) {
  const compute::Target before = compute::current_target();
  for (const compute::Target target : compute::supported_targets()) {
    SCOPED_TRACE(to_string(target));
    compute::set_current_target(target);
    body();
  }
  compute::set_current_target(before);
}

}  // namespace ortolan::impl::testing
