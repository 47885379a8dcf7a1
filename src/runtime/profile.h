#pragma once

#include <string>
#include <vector>

#include "base/checked.h"

namespace ortolan::impl::runtime {

/// One run of one step of a plan.
struct ProfileEvent {
  std::string op;
  std::string name;
  /// The model's nodes that the step stands for.
  std::vector<std::string> nodes;
  /// Such as "float[1, 128, 768] -> float[1, 128, 3072]".
  std::string shapes;
  /// On the steady clock.
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  int64_t multiply_adds = 0;
  /// Of the inputs and outputs together.
  int64_t bytes = 0;
  /// 0 in the main graph. A step in a body also counts in the time of its If or Loop.
  int depth = 0;
};

using Profile = std::vector<ProfileEvent>;

}  // namespace ortolan::impl::runtime
