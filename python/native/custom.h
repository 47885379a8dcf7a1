#pragma once

#include <nanobind/nanobind.h>

#include "ortolan/session.h"

namespace ortolan::python {

/// From objects of `ortolan._custom.CustomOperator`, which the caller keeps alive. They are held weakly, since the
/// collector could not see a cycle through a session. The last copy of the options must go with the GIL held.
void add_custom_operators(SessionOptions& options, nanobind::handle adapters);

/// From the libraries at these paths, which are bytes. They call ONNX Runtime's C interface, as hosts/library has it.
void add_custom_libraries(SessionOptions& options, const nanobind::list& paths);

}  // namespace ortolan::python
