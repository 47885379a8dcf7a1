#pragma once

#include <string_view>

#include "ortolan/session.h"

namespace ortolan::api {

/// Sets the member of this name from text, such as "threads" from "2". Throws for another name or a wrong value.
void set_option(SessionOptions& options, std::string_view name, std::string_view text);

}  // namespace ortolan::api
