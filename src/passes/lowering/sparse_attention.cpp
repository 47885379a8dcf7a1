// com.microsoft's SparseAttention, as a GroupQueryAttention that has a layout of blocks.

#include "ops/sparse_attention.h"

#include "passes/lowering/lowering.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

bool lower_sparse_attention(Patch& patch, ir::Node& node) {
  enum Input : uint8_t { Q, K, V, PastKey, PastValue, BlockStarts, BlockColumns, TotalLength, KeyCounts, Cos, Sin };
  const Lowering op(patch, node);
  ir::Value* last_keys = op.add("Sub", {op.input(KeyCounts), op.number(1, op.input(KeyCounts))});
  std::vector<ir::Value*> inputs{op.input(Q),           op.input(K),         op.input(V),
                                 op.input(PastKey),     op.input(PastValue), last_keys,
                                 op.input(TotalLength), op.input(Cos),       op.input(Sin)};
  inputs.resize(ops::SparseAttention::BlockStarts);
  inputs.insert(inputs.end(), {op.input(BlockStarts), op.input(BlockColumns)});
  const ir::Node& sparse =
      patch.add_in_place_of(node, ops::named(ops::SparseAttention::kName, node.op.attributes), std::move(inputs));
  for (size_t i = 0; i < node.outputs().size(); ++i) op.set_output(i, sparse.output(i));
  return true;
}

}  // namespace

void add_sparse_attention_lowering_rules(Rules& rules) {
  rules.push_back({microsoft("SparseAttention"), lower_sparse_attention});
}

}  // namespace ortolan::impl::passes
