#pragma once

#include <vector>

#include "ir/model.h"
#include "ortolan/session.h"

namespace ortolan::api {

/// A model's inputs or outputs, as the public interface describes them.
std::vector<Port> publish(const std::vector<impl::ir::Port>& ports);

}  // namespace ortolan::api
