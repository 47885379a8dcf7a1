#pragma once

#include "ortolan/precision.h"

namespace ortolan::impl {

/// The options that decide what a plan computes. They are the same for all of a session's plans, their bodies and its
/// constant folding. Passes read them from `Compilation`, and a kernel's constructor from `NodeInfo`.
/// Each is the member of `ortolan::SessionOptions` that has its name.
struct CompileOptions {
  bool optimize = true;
  bool skip_padding = false;
  Precision precision = Precision::Highest;
};

}  // namespace ortolan::impl
