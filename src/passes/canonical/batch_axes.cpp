// Exporters often merge batch and heads into one axis, for `bmm`. These rules undo that, a node at a time: each moves
// the merging Reshape towards the one that splits the axis again, until the two cancel.

#include <utility>

#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

/// Whether `wide` is [a, b, m, n] and `merged`, a reshaping of it, is [a * b, m, n].
bool merges_batch_axes(const Fact& wide, const Fact& merged) {
  return wide.is_tensor() && merged.is_tensor() && wide.rank() == 4 && merged.rank() == 3 &&
         known_equal(wide.dims.slice(2), merged.dims.slice(1)) && follow_from_inputs(wide.dims);
}

ir::Value* before_merging(const ir::Value* value) {
  const ir::Node* reshape = made_by(value, "Reshape");
  return reshape != nullptr && merges_batch_axes(reshape->input(0)->fact, value->fact) ? reshape->input(0) : nullptr;
}

bool merge_afterwards(Patch& patch, const ir::Node& node, ir::Value* wide_result) {
  const Fact& result = node.output()->fact;
  return result.is_tensor() && can_spell(result.dims) && patch.replace(patch.reshape(wide_result, result.dims));
}

bool split_before_transposing(Patch& patch, ir::Node& node) {
  const ir::Node* transpose = node.is("Reshape") ? made_by(node.input(0), "Transpose") : nullptr;
  if (transpose == nullptr || !merges_batch_axes(node.output()->fact, node.input(0)->fact)) return false;
  if (permutation_of(*transpose) != Axes{0, 2, 1}) return false;
  Dims dims = node.output()->fact.dims;
  std::swap(dims[2], dims[3]);
  return patch.replace(patch.transpose(patch.reshape(transpose->input(0), dims), {0, 1, 3, 2}));
}

bool multiply_before_merging(Patch& patch, ir::Node& node) {
  if (!node.is("MatMul") || !node.output()->fact.is_tensor()) return false;
  const Fact& a = node.input(0)->fact;
  const Fact& b = node.input(1)->fact;
  const ir::Value* wide = before_merging(node.input(0));
  if (wide == nullptr) wide = before_merging(node.input(1));
  if (wide == nullptr || a.rank() != 3 || b.rank() != 3 || !known_equal(a.dim(0), b.dim(0))) return false;
  if (!follow_from_inputs(a.dims) || !follow_from_inputs(b.dims)) return false;
  const Dims batch = wide->fact.dims.slice(0, 2);
  ir::Value* left = patch.reshape(node.input(0), batch + a.dims.slice(1));
  ir::Value* right = patch.reshape(node.input(1), batch + b.dims.slice(1));
  return merge_afterwards(patch, node, patch.add_like(node, {left, right}));
}

bool softmax_before_merging(Patch& patch, ir::Node& node) {
  ir::Value* wide = node.is("Softmax") ? before_merging(node.input(0)) : nullptr;
  return wide != nullptr && works_on_last_axis(node) && merge_afterwards(patch, node, patch.add({"Softmax"}, {wide}));
}

bool scale_before_merging(Patch& patch, ir::Node& node) {
  ir::Value* wide = node.op.domain == kOnnxDomain ? before_merging(node.input(0)) : nullptr;
  if (wide == nullptr || !scalar_of(node.input(1)) || node.input(1)->fact.rank() > 3) return false;
  return merge_afterwards(patch, node, patch.add_like(node, {wide, node.input(1)}));
}

}  // namespace

void add_batch_axes_rules(Rules& rules) {
  rules.push_back({"Reshape", split_before_transposing});
  rules.push_back({"MatMul", multiply_before_merging});
  rules.push_back({"Softmax", softmax_before_merging});
  rules.push_back({"Mul", scale_before_merging});
  rules.push_back({"Div", scale_before_merging});
}

}  // namespace ortolan::impl::passes
