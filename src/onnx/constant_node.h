#pragma once

#include "ir/attribute.h"

namespace ortolan::impl::onnx {

/// The value of a Constant node with these attributes; null unless exactly one of them gives it.
ConstantPtr constant_node_value(const ir::Attributes& attributes);

}  // namespace ortolan::impl::onnx
