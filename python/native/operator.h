#pragma once

#include <nanobind/nanobind.h>

namespace ortolan::python {

/// Adds `Operator`, on which `ortolan.ops` stands, and `operators`, which lists them all.
void bind_operator(nanobind::module_& module);

}  // namespace ortolan::python
