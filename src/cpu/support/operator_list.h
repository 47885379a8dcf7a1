#pragma once

#include "provider/registry.h"

/// One line of a list of operators: declares and calls `add_<name>_operators(registry)`, which a source file defines.
#define ORTOLAN_OPERATORS(name)           \
  void add_##name##_operators(Registry&); \
  add_##name##_operators(registry)
