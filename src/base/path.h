#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

// Ortolan holds paths as text, which on Windows is UTF-8 and elsewhere any bytes. The conversions that
// `std::filesystem::path` makes by itself would use Windows' legacy code page.
namespace ortolan::impl {

using Path = std::filesystem::path;

/// Throws `NoSuchFile` if the system cannot spell it.
Path path_of(std::string_view text);
std::string text_of(const Path& path);

/// Why a call on a file failed, in the same words on every system where they have a common code.
inline std::string reason_of(std::error_code code) { return code.default_error_condition().message(); }

}  // namespace ortolan::impl
