#pragma once

#include <nanobind/nanobind.h>

namespace ortolan::python {

/// Adds `from_dlpack`, and `to_dlpack` for the types that NumPy lacks.
void bind_dlpack(nanobind::module_& module);

}  // namespace ortolan::python
