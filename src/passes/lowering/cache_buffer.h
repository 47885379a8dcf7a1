#pragma once

#include "passes/lowering/lowering.h"

namespace ortolan::impl::passes {

/// Keys or values in a buffer that past and present share, as com.microsoft's attentions keep them for a beam search.
struct CacheBuffer {
  /// [batch * beams, heads, capacity, size].
  ir::Value* buffer;
  /// One integer: how many positions are filled.
  ir::Value* length;
  /// Null, or [batch, beams, capacity]: the beam in which each beam finds each position.
  ir::Value* sources;

  /// [batch * beams, heads, length, size].
  ir::Value* past(const Lowering& op) const;
  /// The buffer with `rows` written after its filled positions.
  ir::Value* present(const Lowering& op, ir::Value* rows) const;
};

}  // namespace ortolan::impl::passes
