#include "api/option_text.h"

#include <charconv>

#include "base/error.h"

namespace ortolan::api {
namespace {

using impl::invalid_argument;

template <class Integer>
Integer count_from(std::string_view name, std::string_view text) {
  Integer number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || text.starts_with('-')) {
    invalid_argument("option '{}' is given '{}'. Give a whole number, from 0 up.", name, text);
  }
  return number;
}

bool flag_from(std::string_view name, std::string_view text) {
  if (text != "0" && text != "1") invalid_argument("option '{}' is given '{}'. Give 0 or 1.", name, text);
  return text == "1";
}

}  // namespace

void set_option(SessionOptions& options, std::string_view name, std::string_view text) {
  if (name == "threads") {
    options.threads = count_from<int>(name, text);
  } else if (name == "optimize") {
    options.optimize = flag_from(name, text);
  } else if (name == "skip_padding") {
    options.skip_padding = flag_from(name, text);
  } else if (name == "cache_dir") {
    options.cache_dir = text;
  } else if (name == "memory_limit") {
    options.memory_limit = count_from<size_t>(name, text);
  } else if (name == "external_data_dir") {
    options.external_data_dir = text;
  } else if (name == "flush_denormals") {
    options.flush_denormals = flag_from(name, text);
  } else {
    invalid_argument(
        "there is no option '{}'. Use threads, optimize, skip_padding, cache_dir, memory_limit, external_data_dir or "
        "flush_denormals.",
        name);
  }
}

}  // namespace ortolan::api
