#include "base/format.h"

#include <fmt/format-inl.h>

// The header leaves these two for {fmt}'s own library to instantiate.
namespace fmt::detail {
template auto thousands_sep_impl(locale_ref) -> thousands_sep_result<char>;
template auto decimal_point_impl(locale_ref) -> char;
}  // namespace fmt::detail

namespace ortolan::impl::detail {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

}  // namespace ortolan::impl::detail
