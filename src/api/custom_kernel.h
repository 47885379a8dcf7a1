#pragma once

#include <memory>

#include "ir/graph.h"
#include "ortolan/custom_operator.h"
#include "provider/kernel.h"

namespace ortolan::api {

/// A kernel that calls the operator's functions, and checks what they give. The operator outlives it.
std::unique_ptr<impl::Kernel> make_custom_kernel(const CustomOperator& op, const impl::ir::Node& node);

}  // namespace ortolan::api
