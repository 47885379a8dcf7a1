#pragma once

#include "provider/registry.h"

namespace ortolan::impl::cpu {

/// The kernel of an operator that every plan replaces with standard ones. It only admits these attributes, and
/// explains itself if it is ever asked to run.
std::unique_ptr<Kernel> composite(NodeInfo& node, std::initializer_list<std::string_view> attributes);

}  // namespace ortolan::impl::cpu
