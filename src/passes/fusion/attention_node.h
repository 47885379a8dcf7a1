#pragma once

#include "passes/patch.h"

namespace ortolan::impl::passes {

/// The inputs and attributes of a fused Attention node, to read and to change.
struct AttentionNode {
  AttentionNode() = default;
  explicit AttentionNode(const ir::Node& node);

  /// Each is [batch, length, heads * size] or [batch, heads, length, size].
  ir::Value* query = nullptr;
  ir::Value* key = nullptr;
  ir::Value* value = nullptr;
  ir::Value* mask = nullptr;
  /// Bool: where it is false, the mask takes the place of the score.
  ir::Value* keep = nullptr;
  /// Bool [batch, length]: the rows that are there, when the queries, or the keys and values, are packed.
  ir::Value* query_live = nullptr;
  ir::Value* key_live = nullptr;

  int64_t heads = 1;
  int64_t kv_heads = 1;
  float scale = 1;
  float softcap = 0;
  bool causal = false;
  bool zero_masked_rows = false;
  bool zero_nan_weights = false;

  /// Whether a factor leaves the queries far from overflow and from denormals, wherever the kernel applies it.
  static bool takes_scale(float scale) { return scale >= 0x1p-40F && scale <= 0x1p40F; }

  ir::Operator op() const;
  std::vector<ir::Value*> inputs() const { return {query, key, value, mask, query_live, key_live, keep}; }
  /// Adds the node, whose output is [batch, queries, heads * size], perhaps as the successor of `original`.
  ir::Value* add_to(Patch& patch, ir::Node* original = nullptr) const;
};

/// The [batch, length, heads * size] that `operand` was split from, or else `operand`. The kernel takes either.
ir::Value* before_head_split(ir::Value* operand);

}  // namespace ortolan::impl::passes
