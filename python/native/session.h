#pragma once

#include <nanobind/nanobind.h>

#include "ortolan/session.h"

namespace ortolan::python {

/// Its name, its type, its shape, and whether it has a default.
nanobind::tuple describe_port(const Port& port);

/// Adds `Session` and `RunOptions`, the bases of the Python classes.
void bind_session(nanobind::module_& module);

}  // namespace ortolan::python
