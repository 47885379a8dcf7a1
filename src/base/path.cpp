#include "base/path.h"

#include <stdexcept>

#include "base/error.h"

namespace ortolan::impl {

Path path_of(std::string_view text) {
  try {
    return std::u8string(text.begin(), text.end());
  } catch (const std::runtime_error&) {
    fail(ErrorCode::NoSuchFile, "the path '{}' is not UTF-8, so no file here can have it. Give it as UTF-8.", text);
  }
}

std::string text_of(const Path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

}  // namespace ortolan::impl
