#pragma once

#include <vector>

#include "ort.h"

namespace ortolan::impl::plugin {

using Group = std::vector<const OrtNode*>;

/// The nodes of a graph that Ortolan takes, in as few groups as can each become one node without making a cycle.
/// The log hears why each of the others is left to the host.
std::vector<Group> partition(Ort ort, const OrtGraph* graph, const Log& log);

}  // namespace ortolan::impl::plugin
