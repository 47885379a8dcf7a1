#pragma once

#include <memory>

#include "ir/graph.h"
#include "ortolan/custom_operator.h"
#include "provider/kernel.h"

namespace ortolan::api {

/// Numbers the nodes that have an operator to themselves, so that every plan's copy of such a node finds the same one.
inline constexpr const char* kInstanceAttribute = "ortolan.instance";

/// What the operator's `instantiate` gives for a node of the model.
CustomOperator instantiate(const CustomOperator& op, const impl::ir::Node& node);

/// A kernel that calls the operator's functions, and checks what they give. The operator outlives it.
std::unique_ptr<impl::Kernel> make_custom_kernel(const CustomOperator& op, const impl::ir::Node& node);

}  // namespace ortolan::api
