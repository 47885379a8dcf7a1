#pragma once

#include "base/call_context.h"
#include "base/denormals.h"

namespace ortolan::impl::compute {

/// A denormal factor can cost a hundred cycles. For products, convolutions, attention and recurrences alone; each chunk
/// of a parallel job needs its own.
struct FlushDenormals : DenormalMode {
  FlushDenormals() : DenormalMode(true) {}
};

/// For the operators that run in a product's job as its epilogue: they flush only if the whole call does.
struct KeepDenormals : DenormalMode {
  KeepDenormals() : DenormalMode(call_context().flushes_denormals) {}
};

}  // namespace ortolan::impl::compute
