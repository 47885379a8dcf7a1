#include <algorithm>

#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

bool reshape_to_same_result(Patch& patch, const ir::Node& node, ir::Value* source) {
  const Dims& dims = node.output()->fact.dims;
  return (known_equal(source->fact.dims, dims) || can_spell(dims)) && patch.replace(patch.reshape(source, dims));
}

/// Any run of Reshape, Flatten, Squeeze and Unsqueeze becomes one Reshape, or nothing.
bool merge_reshapes(Patch& patch, ir::Node& node) {
  if (node.op.domain != kOnnxDomain || !node.output()->fact.is_tensor()) return false;
  ir::Value* source = node.input(0);
  if (const ir::Node* earlier = made_by(source, "Reshape")) source = earlier->input(0);
  const bool is_canonical =
      node.is("Reshape") && source == node.input(0) && !known_equal(source->fact.dims, node.output()->fact.dims);
  return !is_canonical && source->fact.is_tensor() && reshape_to_same_result(patch, node, source);
}

bool merge_transposes(Patch& patch, ir::Node& node) {
  if (!node.is("Transpose") || !node.output()->fact.is_tensor()) return false;
  Axes order = permutation_of(node);
  ir::Value* source = node.input(0);
  if (const ir::Node* earlier = made_by(source, "Transpose")) {
    const Axes first = permutation_of(*earlier);
    for (int64_t& axis : order) axis = first[axis];
    return patch.replace(patch.transpose(earlier->input(0), order));
  }
  // Moving only axes of size 1 leaves the elements in order.
  Axes long_axes;
  for (const int64_t axis : order) {
    if (!source->fact.dims[axis].is(1)) long_axes.push_back(axis);
  }
  return std::ranges::is_sorted(long_axes) && reshape_to_same_result(patch, node, source);
}

}  // namespace

void add_view_rules(Rules& rules) {
  for (const char* type : {"Reshape", "Flatten", "Squeeze", "Unsqueeze"}) rules.push_back({type, merge_reshapes});
  rules.push_back({"Transpose", merge_transposes});
}

}  // namespace ortolan::impl::passes
