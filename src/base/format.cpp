#include "base/format.h"

#include <fmt/format-inl.h>

namespace ortolan::impl::detail {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

}  // namespace ortolan::impl::detail
