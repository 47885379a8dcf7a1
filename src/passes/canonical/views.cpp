#include <algorithm>

#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

bool reshape_to_same_result(Patch& patch, const ir::Node& node, ir::Value* source) {
  const Dims& dims = node.output()->fact.dims;
  return (known_equal(source->fact.dims, dims) || can_spell(dims)) && patch.replace(patch.reshape(source, dims));
}

/// Any run of operators that reshape becomes one Reshape, or nothing.
bool merge_reshapes(Patch& patch, ir::Node& node) {
  if (!node.output()->fact.is_tensor()) return false;
  ir::Value* source = node.input(0);
  if (const ir::Node* earlier = made_by(source, "Reshape")) source = earlier->input(0);
  const bool is_canonical =
      node.is("Reshape") && source == node.input(0) && !known_equal(source->fact.dims, node.output()->fact.dims);
  return !is_canonical && source->fact.is_tensor() && reshape_to_same_result(patch, node, source);
}

bool merge_transposes(Patch& patch, ir::Node& node) {
  if (!node.output()->fact.is_tensor()) return false;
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

/// The axes of size 1 that `longer` has beyond `shorter`, if that is all by which they differ.
std::optional<Dims> extra_unit_axes(const Dims& shorter, const Dims& longer) {
  Dims axes;
  for (int axis = 0; axis < longer.size(); ++axis) {
    const int other = axis - axes.size();
    if (other < shorter.size() && known_equal(shorter[other], longer[axis])) continue;
    if (!longer[axis].is(1)) return std::nullopt;
    axes.push_back(axis);
  }
  return !axes.empty() && shorter.size() + axes.size() == longer.size() ? std::optional(axes) : std::nullopt;
}

/// A Reshape that only adds or only drops axes of size 1 needs no step that computes its sizes.
bool reshape_without_sizes(Patch& patch, ir::Node& node) {
  if (made_by(node.input(1), ops::Dimensions::kName) == nullptr) return false;
  const Fact& from = node.input(0)->fact;
  const Fact& to = node.output()->fact;
  if (!from.is_tensor() || !to.is_tensor()) return false;
  const bool grows = from.rank() < to.rank();
  const std::optional<Dims> axes = grows ? extra_unit_axes(from.dims, to.dims) : extra_unit_axes(to.dims, from.dims);
  return axes && patch.replace(patch.add({grows ? "Unsqueeze" : "Squeeze"}, {node.input(0), patch.integers(*axes)}));
}

}  // namespace

void add_unit_axes_rules(Rules& rules) { rules.push_back({"Reshape", reshape_without_sizes}); }

void add_view_rules(Rules& rules) {
  rules.push_back({Reshapes, merge_reshapes});
  rules.push_back({"Transpose", merge_transposes});
}

}  // namespace ortolan::impl::passes
