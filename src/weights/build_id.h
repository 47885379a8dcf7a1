#pragma once

#include "weights/digest.h"

namespace ortolan::impl {

/// Differs between any two builds whose code differs. It comes from the linker's build ID of the library or program
/// that holds Ortolan, or else from its machine code.
Digest build_id();

}  // namespace ortolan::impl
