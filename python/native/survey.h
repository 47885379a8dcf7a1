#pragma once

#include <nanobind/nanobind.h>

namespace ortolan::python {

void bind_survey(nanobind::module_& module);

}  // namespace ortolan::python
