#pragma once

#include <nanobind/nanobind.h>

namespace ortolan::python {

/// Adds `relabel`, by which the types that NumPy lacks cross DLPack as unsigned integers.
void bind_dlpack(nanobind::module_& module);

}  // namespace ortolan::python
