#include "ops/layers.h"
#include "ops/program.h"
#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

constexpr size_t kWeight = 1;
constexpr size_t kBias = 2;

/// Adds a Linear node for `x` times `weight`, if that is a constant matrix, perhaps behind a Transpose or a widening.
ir::Value* add_linear(Patch& patch, ir::Value* x, ir::Value* weight, bool transposed) {
  if (!is_float32(x) || !is_float32(weight) || weight->fact.rank() != 2) return nullptr;
  while (!weight->constant()) {
    const ir::Node* producer = weight->producer();
    if (made_by(weight, "Transpose") != nullptr && permutation_of(*producer) == Axes{1, 0}) {
      transposed = !transposed;
    } else if (made_by(weight, "Cast") == nullptr || !is_float32(weight) ||
               !kHalfFloats.contains(producer->input(0)->fact.type)) {
      return nullptr;
    }
    weight = producer->input(0);
  }
  return patch.add(ops::named(ops::kLinear, {{"transposed", int64_t{transposed}}}), {x, weight});
}

bool matmul_to_linear(Patch& patch, ir::Node& node) {
  if (!node.output()->fact.is_tensor()) return false;
  ir::Value* product = add_linear(patch, node.input(0), node.input(1), false);
  return product != nullptr && patch.replace(product);
}

bool gemm_to_linear(Patch& patch, ir::Node& node) {
  if (!node.output()->fact.is_tensor()) return false;
  const float alpha = node.attribute("alpha", 1.0F);
  const float beta = node.attribute("beta", 1.0F);
  ir::Value* addend = beta == 0 ? nullptr : node.input(2);
  if (addend != nullptr && !broadcasts_to(addend->fact.dims, node.output()->fact.dims)) return false;
  ir::Value* x = node.attribute<int64_t>("transA", 0) != 0 ? patch.transpose(node.input(0), {1, 0}) : node.input(0);
  ir::Value* result = add_linear(patch, x, node.input(1), node.attribute<int64_t>("transB", 0) != 0);
  if (result == nullptr) return false;
  if (alpha != 1) result = patch.add({"Mul"}, {result, patch.scalar(alpha)});
  if (addend != nullptr && beta != 1) addend = patch.add({"Mul"}, {addend, patch.scalar(beta)});
  if (addend != nullptr && is_constant_row(addend, result->fact.dim(-1)) && alpha == 1 && !has_denormals(addend)) {
    const ir::Node& linear = *result->producer();
    return patch.replace(
        patch.add(linear.op, {x, linear.input(kWeight), patch.reshape(addend, {result->fact.dim(-1)})}));
  }
  return patch.replace(addend != nullptr ? patch.add({"Add"}, {result, addend}) : result);
}

bool absorb_bias(Patch& patch, ir::Node& node) {
  if (!is_float32(node.output())) return false;
  for (const size_t side : {0, 1}) {
    ir::Node* linear = made_by(node.input(side), ops::kLinear);
    ir::Value* bias = node.input(1 - side);
    if (linear == nullptr || linear->input(kBias) != nullptr || sole_user(linear->output()) != &node) continue;
    const Dim columns = linear->output()->fact.dim(-1);
    if (!is_constant_row(bias, columns) || has_denormals(bias)) continue;
    return patch.replace(
        patch.add_like(*linear, {linear->input(0), linear->input(kWeight), patch.reshape(bias, {columns})}));
  }
  return false;
}

/// Linear takes any rank, so the flattening that Gemm needs can wait, and then usually cancels.
bool flatten_afterwards(Patch& patch, ir::Node& node) {
  const ir::Node* reshape = made_by(node.input(0), "Reshape");
  if (reshape == nullptr || !node.output()->fact.is_tensor()) return false;
  if (node.input(kWeight)->fact.size().is(0)) return false;  // Empty rows can be reshaped to any number of them.
  const Fact& source = reshape->input(0)->fact;
  const Dims& dims = node.output()->fact.dims;
  if (source.rank() <= dims.size() || !known_equal(source.dim(-1), node.input(0)->fact.dim(-1)) || !can_spell(dims))
    return false;
  return patch.replace(
      patch.reshape(patch.add_like(node, {reshape->input(0), node.input(kWeight), node.input(kBias)}), dims));
}

/// Projections of one input, such as queries, keys and values, become one parallel job.
bool merge_siblings(Patch& patch, ir::Node& node) {
  constexpr size_t kMostWeights = 4;
  const auto can_merge = [&](const ir::Node* other) {
    return other->is(ops::kLinear) && other->input(0) == node.input(0) &&
           other->attribute<int64_t>("transposed", 0) == node.attribute<int64_t>("transposed", 0) &&
           ops::read_program(*other).instructions.empty();
  };
  if (!can_merge(&node)) return false;
  std::vector<ir::Node*> siblings{&node};
  for (ir::Node* user : node.input(0)->users()) {
    if (user != &node && can_merge(user)) siblings.push_back(user);
    if (siblings.size() == kMostWeights) break;
  }
  if (siblings.size() == 1) return false;
  std::vector<ir::Value*> inputs{node.input(0)};
  for (const ir::Node* sibling : siblings) {
    if (sibling->input(kBias) != nullptr && !sibling->input(kBias)->constant()) return false;
    inputs.insert(inputs.end(), {sibling->input(kWeight), sibling->input(kBias)});
  }
  const ir::Node& merged = patch.add_node(
      ops::named(ops::internal("MergedLinear"), {{"transposed", node.attribute<int64_t>("transposed", 0)}}), inputs,
      siblings.size());
  for (size_t i = 0; i < siblings.size(); ++i) patch.replace(siblings[i]->output(), merged.output(i));
  return true;
}

}  // namespace

void add_linear_rules(Rules& rules) {
  rules.push_back({"MatMul", matmul_to_linear});
  rules.push_back({"Gemm", gemm_to_linear});
  rules.push_back({"Add", absorb_bias});
  rules.push_back({ops::kLinear, flatten_afterwards});
}

void add_merged_linear_rules(Rules& rules) { rules.push_back({ops::kLinear, merge_siblings}); }

}  // namespace ortolan::impl::passes
