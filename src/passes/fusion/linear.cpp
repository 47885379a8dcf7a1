// Products with constant weights become Linear nodes. The rules that then improve those serve every format.

#include "passes/fusion/linear.h"

#include <algorithm>
#include <array>

#include "ops/program.h"
#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {

using namespace ops::layer;

LayerNode::LayerNode(ir::Operator its_op, const std::vector<ir::Value*>& given, std::span<const Input> order)
    : op(std::move(its_op)), inputs(InputCount) {
  for (size_t i = 0; i < given.size(); ++i) inputs[order.empty() ? i : size_t{order[i]}] = given[i];
}

LayerNode::LayerNode(const ir::Node& node) : op(node.op), inputs(node.inputs()) {
  operands.assign(inputs.end() - (ops::read_program(node).operand_count - 1), inputs.end());
  inputs.resize(inputs.size() - operands.size());
  inputs.resize(InputCount);
}

size_t LayerNode::input_count() const {
  size_t count = InputCount;
  while (count > Bias + 1 && inputs[count - 1] == nullptr) --count;
  return count;
}

ir::Value* LayerNode::add_to(Patch& patch, ir::Node* original) const {
  std::vector<ir::Value*> all(inputs.begin(), inputs.begin() + input_count());
  all.insert(all.end(), operands.begin(), operands.end());
  return original != nullptr ? patch.add_in_place_of(*original, op, all).output() : patch.add(op, all);
}

ir::Node* layer_behind(const ir::Value* value, const ir::Node& user, const Compilation& compilation) {
  ir::Node* node = value->producer();
  const bool fits = node != nullptr && node->outputs().size() == 1 && value->fact.is_tensor();
  return fits && sole_user(value) == &user && compilation.has(*node, TakesEpilogue) ? node : nullptr;
}

bool varies_along(const ir::Value* value, const Fact& result, int axis) {
  if (!value->fact.is_tensor() || value->fact.rank() > result.rank()) return false;
  return has_one_element(value) || (value->fact.rank() >= -axis && known_equal(value->fact.size(), result.dim(axis)) &&
                                    known_equal(value->fact.dim(axis), result.dim(axis)));
}

bool replace_product(Patch& patch, const ir::Node& node, LayerNode linear) {
  const float beta = node.attribute("beta", 1.0F);
  ir::Value* addend = beta == 0 ? nullptr : node.input(2);
  const Fact& result = node.output()->fact;
  if (node.is("Gemm") && !result.is_tensor()) return false;  // It may make a row of a vector, which Linear does not.
  if (addend != nullptr && result.is_tensor() && !broadcasts_to(addend->fact.dims, result.dims)) return false;
  const bool flips_x = node.attribute<int64_t>("transA", 0) != 0;
  if (flips_x && linear[X]->fact.is_tensor() && linear[X]->fact.rank() != 2) return false;
  const auto scaled = [&](ir::Value* value, float factor) {
    return factor == 1 ? value : patch.add({"Mul"}, {value, patch.add({"CastLike"}, {patch.scalar(factor), value})});
  };
  if (flips_x) linear[X] = patch.transpose(linear[X], {1, 0});
  ir::Value* product = scaled(linear.add_to(patch), node.attribute("alpha", 1.0F));
  return patch.replace(addend != nullptr ? patch.add({"Add"}, {product, scaled(addend, beta)}) : product);
}

namespace {

/// The weight is a constant matrix, perhaps behind a Transpose or a widening.
bool multiply_by_floats(Patch& patch, ir::Node& node) {
  ir::Value* weight = node.input(1);
  if (!is_float32(node.output()) || weight->fact.rank() != 2) return false;
  bool transposed = node.attribute<int64_t>("transB", 0) != 0;
  while (!weight->constant()) {
    const ir::Node* producer = weight->producer();
    if (made_by(weight, "Transpose") != nullptr && permutation_of(*producer) == Axes{1, 0}) {
      transposed = !transposed;
    } else if (made_by(weight, "Cast") == nullptr || !is_float32(weight) ||
               !kHalfFloats.contains(producer->input(0)->fact.type)) {
      return false;
    }
    weight = producer->input(0);
  }
  return replace_product(patch, node,
                         {ops::write(ops::Linear{ops::Linear::kFloat, transposed}), {node.input(0), weight}});
}

bool multiply_by_blocks(Patch& patch, ir::Node& node) {
  if (!is_float32(node.output()) || !std::all_of(node.inputs().begin() + 1, node.inputs().end(), is_fixed))
    return false;
  LayerNode linear(ops::write(ops::Linear{ops::Linear::kBlocks}), node.inputs(), kMatMulNBitsOrder);
  // Empty weights give an output that would skip the epilogue.
  const Fact& codes = linear[Weight]->fact;
  if (codes.size().is(0) || codes.rank() == 0 || !known_equal(codes.dim(0), node.output()->fact.dim(-1))) return false;
  for (const ir::Attribute& attribute : ops::without(node.op, "N").attributes)
    linear.op.attributes.push_back(attribute);
  return patch.replace(linear.add_to(patch));
}

/// For every layer but a float convolution, which vision/convolution.cpp serves.
bool absorb_bias(Patch& patch, ir::Node& node) {
  for (const size_t side : {0, 1}) {
    ir::Value* bias = node.input(1 - side);
    ir::Node* old = bias->constant() ? layer_behind(node.input(side), node, patch.compilation()) : nullptr;
    if (old == nullptr || !is_float32(node.output())) continue;
    LayerNode layer(*old);
    if (layer[Bias] != nullptr || (!old->is(ops::Linear::kName) && layer[XScale] == nullptr)) continue;
    const Fact& result = old->output()->fact;
    const Dim channels = result.dim(layer.channel_axis());
    if (!varies_along(bias, result, layer.channel_axis()) || !known_equal(bias->fact.size(), channels)) continue;
    if (has_denormals(bias)) continue;
    layer[Bias] = patch.reshape(bias, {channels});
    return patch.replace(layer.add_to(patch, old));
  }
  return false;
}

/// Linear takes any rank, so the flattening that Gemm needs can wait, and then usually cancels. But it must not come
/// between the Linear and what that could take in.
bool flatten_afterwards(Patch& patch, ir::Node& node) {
  const ir::Node* reshape = made_by(node.input(X), "Reshape");
  if (reshape == nullptr || !node.output()->fact.is_tensor()) return false;
  if (node.input(Weight)->fact.size().is(0)) return false;  // Empty rows can be reshaped to any number of them.
  const ir::Node* user = sole_user(node.output());
  if (user != nullptr && (is_elementwise(*user, patch.compilation()) || user->is("QuantizeLinear"))) return false;
  const Fact& source = reshape->input(0)->fact;
  const Dims& dims = node.output()->fact.dims;
  if (source.rank() <= dims.size() || !known_equal(source.dim(-1), node.input(X)->fact.dim(-1)) || !can_spell(dims))
    return false;
  LayerNode linear(node);
  linear[X] = reshape->input(0);
  return patch.replace(patch.reshape(linear.add_to(patch, &node), dims));
}

/// Whether `other` could join `linear`, which has no program, where that stands. Its operands are left aside.
bool are_siblings(const LayerNode& linear, const ir::Node& other) {
  if (!other.is(ops::Linear::kName) || other.outputs().size() > 1 || !other.output()->fact.is_tensor()) return false;
  const LayerNode sibling(other);
  for (size_t i = 0; i < InputCount; ++i) {
    const bool may_differ = i != X && i != XZero && is_fixed(linear.inputs[i]) && is_fixed(sibling.inputs[i]);
    if (linear.inputs[i] != sibling.inputs[i] && !may_differ) return false;
  }
  return !sibling[Weight]->fact.size().is(0) &&
         std::ranges::is_permutation(linear.op.attributes, ops::without(other.op, ops::kProgramAttribute).attributes,
                                     are_equal);
}

bool replace_with_merged(Patch& patch, std::span<ir::Node* const> siblings) {
  std::vector<LayerNode> layers;
  size_t count = 0;
  for (const ir::Node* sibling : siblings) count = std::max(count, layers.emplace_back(*sibling).input_count());
  std::vector<ir::Value*> inputs{layers[0][X]};
  for (const LayerNode& layer : layers)
    inputs.insert(inputs.end(), layer.inputs.begin() + 1, layer.inputs.begin() + count);
  const ir::Operator op = ops::with(layers.back().op, {ops::Linear::kLayerInputs, static_cast<int64_t>(count - 1)});
  const ir::Node& merged = patch.add_node(op, inputs, siblings.size());
  for (size_t i = 0; i < siblings.size(); ++i) patch.replace(siblings[i]->output(), merged.output(i));
  return true;
}

/// Products of one input become one parallel job: a plain one and the gate that reads it; or else plain ones, such as
/// those of queries, keys and values.
bool merge_siblings(Patch& patch, ir::Node& node) {
  const auto is_plain = [](const ir::Node& each) { return ops::read_program(each).instructions.empty(); };
  if (node.outputs().size() > 1 || !is_plain(node)) return false;
  const LayerNode linear(node);
  if (!are_siblings(linear, node)) return false;
  ir::Node* gate = sole_user(node.output());
  if (gate != nullptr && are_siblings(linear, *gate) && LayerNode(*gate).operands == std::vector{node.output()} &&
      known_equal(gate->output()->fact.dims, node.output()->fact.dims)) {
    return replace_with_merged(patch, std::array{&node, gate});
  }
  std::vector<ir::Node*> siblings{&node};
  for (ir::Node* user : linear[X]->users()) {
    if (siblings.size() == ops::Linear::kMostLayers) break;
    if (std::ranges::count(siblings, user) == 0 && are_siblings(linear, *user) && is_plain(*user))
      siblings.push_back(user);
  }
  return siblings.size() > 1 && replace_with_merged(patch, siblings);
}

}  // namespace

void add_linear_rules(Rules& rules) {
  for (const char* type : {"MatMul", "Gemm"}) rules.push_back({type, multiply_by_floats});
  rules.push_back({microsoft("MatMulNBits"), multiply_by_blocks});
  rules.push_back({"Add", absorb_bias});
  rules.push_back({ops::Linear::kName, flatten_afterwards});
}

void add_merged_linear_rules(Rules& rules) { rules.push_back({ops::Linear::kName, merge_siblings}); }

}  // namespace ortolan::impl::passes
