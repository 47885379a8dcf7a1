#pragma once

#include <nanobind/nanobind.h>

#include "api/config_entries.h"

namespace ortolan::python {

/// From a dict of bytes.
api::ConfigEntries config_entries(const nanobind::dict& entries);

/// The table of options, the checks of config entries, and `SessionOptions` under the name `Options`.
void bind_options(nanobind::module_& module);

}  // namespace ortolan::python
