#pragma once

#include <cstdint>

namespace ortolan::impl {

/// The extensions that some routine asks for by name.
enum class Feature : std::uint8_t { AvxVnni, Avx512Vnni, ArmDot, ArmI8mm };

/// Whether this CPU has the extension, and the system lets programs use it.
bool has(Feature feature);

}  // namespace ortolan::impl
