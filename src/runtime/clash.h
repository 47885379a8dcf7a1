#pragma once

#include <optional>
#include <span>

#include "base/error.h"
#include "runtime/variant.h"

namespace ortolan::impl::runtime {

/// The error of the first of the model's own nodes whose shapes cannot fit for these feeds. Nothing is run. An
/// optimized plan fails too, but in terms of fused nodes and changed layouts, which mean nothing to the model's user.
std::optional<Error> find_clash(const Source& source, std::span<const Value* const> feeds, std::span<const int> wanted);

}  // namespace ortolan::impl::runtime
