#pragma once

#include <string_view>
#include <vector>

#include "ortolan/session.h"

namespace ortolan::fuzz {

/// A small value of the declared type for each input. The seed chooses the elements, and the sizes that are left open.
std::vector<Feed> made_up_feeds(const Session& session, unsigned seed);

/// The tensors that the case holds for its inputs, and made-up values for the other inputs that have no default.
std::vector<Feed> recorded_feeds(const Session& session, std::string_view bytes);

}  // namespace ortolan::fuzz
