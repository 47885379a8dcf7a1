#pragma once

#include <nanobind/nanobind.h>

namespace ortolan::python {

/// Adds `save_model` and `external_files`.
void bind_save(nanobind::module_& module);

}  // namespace ortolan::python
