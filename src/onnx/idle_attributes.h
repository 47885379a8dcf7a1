#pragma once

#include "ir/graph.h"

namespace ortolan::impl::onnx {

/// Removes the attributes that models carry but that cannot change the result, so that kernels may refuse all that they
/// do not read. An operator of a custom domain keeps its own.
void remove_idle_attributes(ir::Operator& op);

}  // namespace ortolan::impl::onnx
