#pragma once

#include <nanobind/nanobind.h>

namespace ortolan::python {

/// Adds `Session` and `RunOptions`, the bases of the Python classes.
void bind_session(nanobind::module_& module);

}  // namespace ortolan::python
