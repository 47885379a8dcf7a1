#pragma once

#include "base/function_ref.h"
#include "passes/lowering/lowering.h"

namespace ortolan::impl::passes {

/// Sets the outputs of EmbedLayerNormalization, or of its quantized twin, whose first eight inputs mean the same.
/// `look_up(input, rows)` gives those rows of a table as floats. `positions` may be null.
void embed_and_normalize(Lowering& op, FunctionRef<ir::Value*(size_t, ir::Value*)> look_up, ir::Value* scale,
                         ir::Value* bias, ir::Value* positions = nullptr);

}  // namespace ortolan::impl::passes
