#pragma once

#include "provider/registry.h"

namespace ortolan::impl::cpu {

/// The kernel of an operator that is spelled in standard ones, which admits these attributes. A plan that cannot spell
/// it for want of ranks keeps the kernel, and gives it the spelling as its body once they are seen.
std::unique_ptr<Kernel> composite(NodeInfo& node, std::initializer_list<std::string_view> attributes);

bool is_composite(const Kernel& kernel);

}  // namespace ortolan::impl::cpu
