#pragma once

#include <string>
#include <vector>

#include "onnx/messages.h"

namespace ortolan::impl::onnx {

/// Puts the origin's initializers in place of the graph's, and throws for one of another type or shape. Gives the names
/// of those that the graph lacks.
std::vector<std::string> replace_initializers(GraphProto& graph, const Origin& origin);

}  // namespace ortolan::impl::onnx
