// MoEGroupRouter, DeepSeek-V3's way to choose experts, spelled in standard operators. An expert's weight is the sigmoid
// of its logit, and its score is that plus a bias. A token takes the best experts within the best groups.

#include <limits>

#include "passes/lowering/lowering.h"
#include "passes/rewrite.h"
#include "provider/attribute_checks.h"

namespace ortolan::impl::passes {
namespace {

enum Input : uint8_t { Logits, Bias, Projection };
enum Output : uint8_t { ChosenLogWeights, Scores, Weights };

/// The greatest `count` along the last axis, or `available` if that is less: their values, and their positions.
const ir::Node& best(const Lowering& op, ir::Value* x, int64_t count, ir::Value* available) {
  return op.add_node("TopK", {x, op.add("Min", {op.list({count}), available})}, {}, 2);
}

/// A matrix in the shape of `like`, with `values` at these `columns` of each row and `rest` elsewhere.
ir::Value* scattered(const Lowering& op, ir::Value* values, ir::Value* columns, float rest, ir::Value* like) {
  ir::Value* background = op.add("Expand", {op.scalar(rest), op.add("Shape", {like})});
  return op.add("ScatterElements", {background, columns, values}, {{"axis", int64_t{1}}});
}

/// For each token, the numbers of its experts. Of equal groups or experts, the first wins.
ir::Value* choose_experts(Lowering& op, ir::Value* scores) {
  const int64_t groups = read_at_least(op.attributes, "n_group", 1, 1);
  const int64_t open_groups = read_at_least(op.attributes, "topk_group", 1, 1);
  if (open_groups > groups) {
    invalid_graph("attribute 'topk_group' is {}, but 'n_group' is {}. Choose no more groups than there are.",
                  open_groups, groups);
  }
  ir::Value* group_size = op.add("Div", {op.size(scores, 1), op.list({groups})});
  if (open_groups < groups) {
    ir::Value* grouped = op.reshape(scores, {op.size(scores, 0), op.list({groups}), group_size});
    ir::Value* leaders = best(op, grouped, read_at_least(op.attributes, "group_topk", 1, 2), group_size).output(0);
    ir::Value* group_scores = op.add("ReduceSum", {leaders, op.list({2})}, {{"keepdims", int64_t{0}}});
    ir::Value* open = best(op, group_scores, open_groups, op.list({groups})).output(1);
    ir::Value* zeros = op.add("ConstantOfShape", {op.add("Shape", {open})});
    ir::Value* penalties = scattered(op, zeros, open, -std::numeric_limits<float>::infinity(), group_scores);
    scores = op.reshape(op.sum(grouped, op.add("Unsqueeze", {penalties, op.list({2})})), {op.add("Shape", {scores})});
  }
  ir::Value* candidates = op.add("Mul", {group_size, op.list({open_groups})});
  return best(op, scores, read_at_least(op.attributes, "top_k", 1), candidates).output(1);
}

bool route(Lowering& op) {
  constexpr float kLeastWeight = 1e-20F;
  if (!op.knows_ranks()) return false;
  ir::Value* logits = op.add("Flatten", {op.to_float32(op.input(Logits))}, {{"axis", int64_t{-1}}});
  if (op.input(Projection) != nullptr) {
    logits = op.add("Gemm", {logits, op.to_float32(op.input(Projection))}, {{"transB", int64_t{1}}});
  }
  ir::Value* weights = op.add("Sigmoid", {logits});
  ir::Value* scores = op.sum(weights, op.reshape(op.input(Bias), {op.size(weights, 1)}));
  op.set_output(Scores, scores);
  op.set_output(Weights, weights);
  if (!op.wants(ChosenLogWeights)) return true;

  ir::Value* experts = choose_experts(op, scores);
  ir::Value* chosen = op.add("GatherElements", {weights, experts}, {{"axis", int64_t{1}}});
  ir::Value* logarithms = op.add("Log", {op.add("Max", {chosen, op.scalar(kLeastWeight)})});
  ir::Value* result = scattered(op, logarithms, experts, op.attributes.number("router_sentinel", -10000), weights);
  op.set_output(ChosenLogWeights, op.cast(result, op.input(Logits)->fact.type));
  return true;
}

}  // namespace

void add_group_router_lowering_rules(Rules& rules) { rules.push_back({microsoft("MoEGroupRouter"), lower_by<route>}); }

}  // namespace ortolan::impl::passes
