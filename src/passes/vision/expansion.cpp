// The widest tensor of an inverted residual block lies between its first pointwise layer and its depthwise one. Fused,
// the two hand it over a few rows at a time.

#include <algorithm>

#include "ops/program.h"
#include "passes/fusion/linear.h"
#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

using namespace ops::layer;

/// Of a ChannelsLastConv on float32 images of two axes, with a constant weight that is neither rounded nor empty.
std::optional<Shape> plain_weight(const ir::Node& conv) {
  const ir::Value* weight = conv.input(Weight);
  const bool is_plain = is_float32(conv.output()) && conv.output()->fact.rank() == 4 && is_float32(weight) &&
                        weight->constant() && weight->constant()->size() > 0 &&
                        conv.attribute<int64_t>(ops::kIntegerBits, 0) == 0;
  return is_plain ? constant_shape(weight->fact.dims) : std::nullopt;
}

bool is_expansion(const ir::Node& conv) {
  const std::optional<Shape> weight = plain_weight(conv);
  return weight && (*weight)[0] > (*weight)[1] && is_pointwise(conv) && conv.attribute<int64_t>("group", 1) == 1 &&
         ops::read_program(conv).operand_count == 1;
}

bool fuse_expansion(Patch& patch, ir::Node& node) {
  const ir::Node* first = made_by(node.input(X), ops::kChannelsLastConv);
  if (first == nullptr || sole_user(first->output()) != &node || !is_expansion(*first)) return false;
  const std::optional<Shape> weight = plain_weight(node);
  if (!weight || (*weight)[1] != 1 || node.attribute<int64_t>("group", 1) != (*weight)[0]) return false;
  const LayerNode expansion(*first);
  const LayerNode depthwise(node);
  if (std::ranges::count(depthwise.operands, first->output()) > 0) return false;
  std::vector inputs{expansion[X], depthwise[Weight], depthwise[Bias], expansion[Weight], expansion[Bias]};
  inputs.insert(inputs.end(), depthwise.operands.begin(), depthwise.operands.end());
  const ir::Operator op =
      ops::named(ops::kExpandedDepthwiseConv, ops::without(node.op, ops::kExactAttribute).attributes);
  return patch.replace(
      patch.add_in_place_of(node, ops::with_program(op, ops::read_program(*first), ops::kExpansionProgram), inputs)
          .output());
}

}  // namespace

void add_expansion_rules(Rules& rules) { rules.push_back({ops::kChannelsLastConv, fuse_expansion}); }

}  // namespace ortolan::impl::passes
