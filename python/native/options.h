#pragma once

#include <nanobind/nanobind.h>

namespace ortolan::python {

/// The table of options, the checks of config entries, and `SessionOptions` under the name `Options`.
void bind_options(nanobind::module_& module);

}  // namespace ortolan::python
