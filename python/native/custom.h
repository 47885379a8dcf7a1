#pragma once

#include <nanobind/nanobind.h>

#include <vector>

#include "ortolan/custom_operator.h"

namespace ortolan::python {

/// From objects of `ortolan._custom.CustomOperator`, which the caller keeps alive. They are held weakly, since the
/// collector could not see a cycle through a session. The last copy of a result must go with the GIL held.
std::vector<CustomOperator> custom_operators(nanobind::handle adapters);

}  // namespace ortolan::python
