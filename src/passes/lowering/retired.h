#pragma once

#include "ir/graph.h"

namespace ortolan::impl::passes {

/// Whether the node is of the standard domain, but of an operator or a form that today's ONNX lacks.
bool is_retired(const ir::Node& node);

}  // namespace ortolan::impl::passes
