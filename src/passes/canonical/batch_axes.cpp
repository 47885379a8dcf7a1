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
         known_equal(wide.dims.slice(2), merged.dims.slice(1)) && follow_from_inputs(wide.dims) &&
         assume_equal(wide.dim(0) * wide.dim(1), merged.dim(0));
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
  const ir::Node* transpose = made_by(node.input(0), "Transpose");
  if (transpose == nullptr || !merges_batch_axes(node.output()->fact, node.input(0)->fact)) return false;
  if (permutation_of(*transpose) != Axes{0, 2, 1}) return false;
  Dims dims = node.output()->fact.dims;
  std::swap(dims[2], dims[3]);
  return patch.replace(patch.transpose(patch.reshape(transpose->input(0), dims), {0, 1, 3, 2}));
}

/// A MatMul of three axes again, with the batch axes of `wide`. Null if its factors do not allow that.
ir::Value* multiply_apart(Patch& patch, ir::Node& product, const Fact& wide) {
  const Fact& a = product.input(0)->fact;
  const Fact& b = product.input(1)->fact;
  if (a.rank() != 3 || b.rank() != 3 || !known_equal(a.dim(0), b.dim(0))) return nullptr;
  if (!follow_from_inputs(a.dims) || !follow_from_inputs(b.dims)) return nullptr;
  const Dims batch = wide.dims.slice(0, 2);
  ir::Value* left = patch.reshape(product.input(0), batch + a.dims.slice(1));
  ir::Value* right = patch.reshape(product.input(1), batch + b.dims.slice(1));
  return patch.add_like(product, {left, right});
}

bool multiply_before_merging(Patch& patch, ir::Node& node) {
  if (!node.output()->fact.is_tensor()) return false;
  const ir::Value* wide = before_merging(node.input(0));
  if (wide == nullptr) wide = before_merging(node.input(1));
  ir::Value* product = wide != nullptr ? multiply_apart(patch, node, wide->fact) : nullptr;
  return product != nullptr && merge_afterwards(patch, node, product);
}

/// For factors that were merged from other shapes, as tf2onnx spells an Einsum.
bool split_before_multiplying(Patch& patch, ir::Node& node) {
  ir::Node* merged = made_by(node.input(0), "MatMul");
  if (merged == nullptr || sole_user(node.input(0)) != &node || made_by(merged->input(0), "Reshape") == nullptr)
    return false;
  if (!merges_batch_axes(node.output()->fact, node.input(0)->fact)) return false;
  ir::Value* product = multiply_apart(patch, *merged, node.output()->fact);
  return product != nullptr && patch.replace(product);
}

bool softmax_before_merging(Patch& patch, ir::Node& node) {
  ir::Value* wide = before_merging(node.input(0));
  return wide != nullptr && works_on_last_axis(node) && merge_afterwards(patch, node, patch.add({"Softmax"}, {wide}));
}

/// `value`, which broadcasts against `merged`, in a shape that does the same against `wide`. Null if there is none.
ir::Value* with_batch_axes_apart(Patch& patch, ir::Value* value, const Fact& merged, const Fact& wide) {
  const Fact& fact = value->fact;
  if (fact.rank() < 3 || (fact.rank() == 3 && fact.dim(0).is(1))) return value;
  if (fact.rank() > 3 || !known_equal(fact.dim(0), merged.dim(0)) || !follow_from_inputs(fact.dims)) return nullptr;
  return patch.reshape(value, wide.dims.slice(0, 2) + fact.dims.slice(1));
}

/// Scales and biases. A value with several readers stays as it is, since they may together spell an activation or a
/// norm.
bool combine_before_merging(Patch& patch, ir::Node& node) {
  if (!node.output()->fact.is_tensor() || node.output()->fact.rank() != 3) return false;
  for (const size_t side : {0, 1}) {
    const ir::Value* merged = node.input(side);
    ir::Value* wide = sole_user(merged) == &node ? before_merging(merged) : nullptr;
    if (wide == nullptr || !known_equal(merged->fact.dims, node.output()->fact.dims)) continue;
    std::vector<ir::Value*> inputs(2, wide);
    inputs[1 - side] = with_batch_axes_apart(patch, node.input(1 - side), merged->fact, wide->fact);
    return inputs[1 - side] != nullptr && merge_afterwards(patch, node, patch.add_like(node, inputs));
  }
  return false;
}

}  // namespace

void add_batch_axes_rules(Rules& rules) {
  rules.push_back({"Reshape", split_before_transposing});
  rules.push_back({"Reshape", split_before_multiplying});
  rules.push_back({"MatMul", multiply_before_merging});
  rules.push_back({"Softmax", softmax_before_merging});
  for (const char* type : {"Add", "Mul", "Div"}) rules.push_back({type, combine_before_merging});
}

}  // namespace ortolan::impl::passes
