#pragma once

#include <string_view>

namespace ortolan::impl {

/// Bytes that differ between any two builds whose code differs: the linker's build ID of the library or program that
/// holds Ortolan, or else all its machine code.
std::string_view build_id();

}  // namespace ortolan::impl
