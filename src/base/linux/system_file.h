#pragma once

#include <string>

namespace ortolan::impl {

/// The text of a file in /proc or /sys; empty if it cannot be read.
std::string read_system_file(const std::string& path);

}  // namespace ortolan::impl
