#pragma once

#include <optional>

#include "ir/attribute.h"
#include "ort.h"

namespace ortolan::impl::plugin {

/// A copy of the attribute's value; nothing for a graph. Throws for one that the host's interface cannot give.
std::optional<ir::AttributeValue> value_of(Ort ort, const OrtOpAttr* attribute);

}  // namespace ortolan::impl::plugin
