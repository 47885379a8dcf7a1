#pragma once

#include "passes/lowering/lowering.h"

namespace ortolan::impl::passes {

/// The inputs that com.microsoft's packed-weight attentions have beside their projection. Each may be null.
struct PackedAttentionInputs {
  ir::Value* mask;
  /// [2, batch, heads, past, size].
  ir::Value* past;
  ir::Value* bias;
  /// How much of `past` is filled, if it is a buffer that the present shares.
  ir::Value* past_length = nullptr;
};

/// Gives the node its outputs, from queries, keys and values that lie side by side in `projected`. The ranks of the
/// inputs are known.
void attend_to_projection(Lowering& op, ir::Value* projected, const PackedAttentionInputs& inputs);

}  // namespace ortolan::impl::passes
