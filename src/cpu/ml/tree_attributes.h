#pragma once

#include <string>
#include <vector>

#include "compute/forest/forest.h"
#include "provider/node_info.h"

namespace ortolan::impl::cpu {

/// The trees of a TreeEnsemble, whose nodes refer to each other by position.
compute::ForestDescription read_indexed_trees(NodeInfo& node);

/// The trees of a TreeEnsembleRegressor or TreeEnsembleClassifier, whose nodes refer to each other by id.
/// The attributes of the votes start with `prefix`. If `target_count` is 0, the votes decide it.
compute::ForestDescription read_named_trees(NodeInfo& node, const std::string& prefix, int64_t target_count);

/// The list of floats `name`, or else the tensor "`name`_as_tensor".
std::vector<double> read_floats_or_tensor(NodeInfo& node, const std::string& name);

}  // namespace ortolan::impl::cpu
