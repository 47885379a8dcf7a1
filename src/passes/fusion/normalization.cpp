// A spelled-out normalisation is recognised in three steps: its core, then its scale, then its bias.

#include <algorithm>

#include "passes/pattern.h"
#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

/// x / sqrt(mean(x * x) + epsilon), as exporters write it.
struct UnitRms {
  explicit UnitRms(const Pattern& x)
      : mean_square(op("ReduceMean", {either({op("Pow", {x, 2.0}), x * x})})),
        whole(divided_by_root(x, mean_square + epsilon)) {}

  static Pattern divided_by_root(const Pattern& x, const Pattern& square) {
    const Pattern root = op("Sqrt", {square});
    return either({x / root, x * either({op("Reciprocal", {root}), 1.0 / root, op("Pow", {square, -0.5})})});
  }

  Pattern epsilon = any_scalar();
  Pattern mean_square;
  Pattern whole;
};

/// How many of the last axes a ReduceMean averages over, keeping them; 0 if it does anything else.
int trailing_axes_of(const ir::Node& mean) {
  const std::optional<Axes> axes = reduced_axes(mean);
  const bool fits =
      axes && mean.attribute<int64_t>("keepdims", 1) != 0 && (*axes)[0] + axes->size() == mean.input(0)->fact.rank();
  return fits ? axes->size() : 0;
}

bool replace_with_norm(Patch& patch, const char* type, ir::Value* x, int axes, float epsilon) {
  const std::optional<Shape> shape = constant_shape(x->fact.dims.slice(x->fact.rank() - axes));
  if (axes == 0 || !shape || element_count(*shape) > (1 << 20)) {
    return patch.refuse(type, "its means are not over the last axes, kept and of a fixed size");
  }
  ir::Value* ones = patch.constant(Tensor::of(*shape, std::vector(element_count(*shape), 1.0F)));
  return patch.replace(patch.add({type, {{"axis", int64_t{-axes}}, {"epsilon", epsilon}}}, {x, ones}));
}

bool fuse_layer_norm(Patch& patch, ir::Node& node) {
  static const Pattern x = any();
  static const Pattern mean = op("ReduceMean", {x});
  static const UnitRms norm(x - mean);
  const auto found = match_to_fuse(norm.whole, node.output(), patch, "LayerNormalization");
  if (!found) return false;
  const int axes = trailing_axes_of(found->node(mean));
  return axes == trailing_axes_of(found->node(norm.mean_square)) &&
         replace_with_norm(patch, "LayerNormalization", (*found)[x], axes, found->number(norm.epsilon));
}

bool fuse_rms_norm(Patch& patch, ir::Node& node) {
  static const Pattern x = any();
  static const UnitRms norm(x);
  const auto found = match_to_fuse(norm.whole, node.output(), patch, "RMSNormalization");
  return found && replace_with_norm(patch, "RMSNormalization", (*found)[x],
                                    trailing_axes_of(found->node(norm.mean_square)), found->number(norm.epsilon));
}

/// A layer norm whose halves come together late, as when a Transpose stood between them.
bool absorb_centering(Patch& patch, ir::Node& node) {
  static const Pattern x = any();
  static const Pattern mean = op("ReduceMean", {x});
  static const Pattern norm = op("RMSNormalization", {x - mean});
  const auto found = match(norm, node.output());
  if (!found || !is_float32(node.output()) || found->escaping_value(node.output()) != nullptr) return false;
  return is_float32((*found)[x]) && works_on_last_axis(node) && trailing_axes_of(found->node(mean)) == 1 &&
         patch.replace(patch.add({"LayerNormalization", node.op.attributes}, {(*found)[x], node.input(1)}));
}

/// Takes the constant of a Mul as the scale of the norm before it, or that of an Add as its bias.
bool absorb_parameter(Patch& patch, ir::Node& node) {
  static const Pattern parameter = any();
  static const Pattern layer_norm = op("LayerNormalization", {});
  static const Pattern norm = either({layer_norm, op("RMSNormalization", {})});
  static const Pattern affine = either({norm * parameter, layer_norm + parameter});
  const auto found = match(affine, node.output());
  if (!found || !is_float32(node.output()) || found->escaping_value(node.output()) != nullptr) return false;
  ir::Node& old = found->node(node.is("Mul") ? norm : layer_norm);
  if (old.input(2) != nullptr || !only_first_output_is_used(old) || !works_on_last_axis(old)) return false;
  const Dim size = old.output()->fact.dim(-1);
  if (!is_constant_row((*found)[parameter], size) || (node.is("Mul") && !is_filled_with(old.input(1), 1))) return false;
  std::vector<ir::Value*> inputs{old.input(0), old.input(1), nullptr};
  inputs[node.is("Mul") ? 1 : 2] = patch.reshape((*found)[parameter], {size});
  return patch.replace(patch.add(old.op, inputs));
}

bool fuse_residual_norm(Patch& patch, ir::Node& node) {
  ir::Node* add = made_by(node.input(0), "Add");
  if (add == nullptr || !only_first_output_is_used(node) || !is_float32(node.output()) || !is_float32(add->output()))
    return false;
  const Dims& dims = add->output()->fact.dims;
  const auto is_row = [&](const ir::Value* value) {
    return value == nullptr || known_equal(value->fact.dims, {dims.back()});
  };
  if (!works_on_last_axis(node) || !is_row(node.input(1)) || !is_row(node.input(2))) return false;
  if (!known_equal(add->input(0)->fact.dims, dims) || !known_equal(add->input(1)->fact.dims, dims)) return false;
  if (!is_fixed(node.input(1)) || !is_fixed(node.input(2))) return false;

  const bool keeps_sum = sole_user(add->output()) != &node;
  ir::Node& merged = patch.add_node(
      ops::write(ops::AddNorm{.epsilon = node.attribute("epsilon", 1e-5F), .rms = node.is("RMSNormalization")}),
      {add->input(0), add->input(1), node.input(1), node.input(2)}, keeps_sum ? 2 : 1);
  if (keeps_sum) {
    patch.replace(add->output(), merged.output(ops::AddNorm::Sum));
    patch.graph().move(merged, add);  // Others may read the sum before the norm does.
  }
  return patch.replace(merged.output());
}

}  // namespace

void add_normalization_rules(Rules& rules) {
  for (const char* type : {"Div", "Mul"}) {
    rules.push_back({type, fuse_layer_norm});
    rules.push_back({type, fuse_rms_norm});
  }
  rules.push_back({"RMSNormalization", absorb_centering});
  rules.push_back({"Mul", absorb_parameter});
  rules.push_back({"Add", absorb_parameter});
}

void add_residual_norm_rules(Rules& rules) {
  rules.push_back({"LayerNormalization", fuse_residual_norm});
  rules.push_back({"RMSNormalization", fuse_residual_norm});
}

}  // namespace ortolan::impl::passes
