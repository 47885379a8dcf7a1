#pragma once

#include <memory>
#include <vector>

#include "custom_domain.h"

namespace ortolan::library {

/// Operators of one name, for different types or opsets.
using Overloads = std::vector<const OrtCustomOp*>;

/// Serves the node by the newest overload that suits it. Its kernel is made as soon as the inputs' types are known,
/// which is mostly at load, and lasts as long as the result.
CustomOperator operator_for(const ModelNode& node, Overloads overloads,
                            std::shared_ptr<const Surroundings> surroundings);

}  // namespace ortolan::library
