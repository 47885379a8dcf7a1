#pragma once

#include "ops/definition.h"

namespace ortolan::impl::ops {

/// com.microsoft's GroupQueryAttention, with the layout of its SparseAttention: the attribute `sparse_block_size`, and
/// two more inputs at the end.
struct SparseAttention {
  static constexpr OperatorName kName = internal("SparseAttention");
  enum Input : uint8_t { BlockStarts = 17, BlockColumns };
};

}  // namespace ortolan::impl::ops
