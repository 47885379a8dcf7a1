// Products with low-bit weights become BlockLinear nodes, which take epilogues.

#include <algorithm>

#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

bool matmul_nbits_to_block_linear(Patch& patch, ir::Node& node) {
  if (node.op.domain != kMicrosoftDomain || !is_float32(node.output())) return false;
  const auto is_fixed = [](const ir::Value* value) { return value == nullptr || value->constant(); };
  // Empty weights give an output that would skip the epilogue.
  if (!std::all_of(node.inputs().begin() + 1, node.inputs().end(), is_fixed) || node.input(1)->fact.size().is(0)) {
    return false;
  }
  return patch.replace(patch.add(fused("BlockLinear", node.op.attributes), node.inputs()));
}

}  // namespace

void add_block_linear_rules(Rules& rules) { rules.push_back({"MatMulNBits", matmul_nbits_to_block_linear}); }

}  // namespace ortolan::impl::passes
