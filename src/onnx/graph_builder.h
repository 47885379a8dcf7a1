#pragma once

#include "ir/model.h"
#include "onnx/messages.h"

namespace ortolan::impl::onnx {

/// Resolves a model's names into a graph and its ports: closes the bodies, inlines the functions, sorts the nodes.
ir::Model build_graph(const ModelProto& proto);

}  // namespace ortolan::impl::onnx
