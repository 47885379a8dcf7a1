// Rotary position embedding as PyTorch models write it: x * cos + concat(-second half, first half) * sin.

#include <algorithm>

#include "passes/pattern.h"
#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

bool is_last_axis(int64_t axis, const ir::Value* value) { return axis == -1 || axis == value->fact.rank() - 1; }

/// Where a Slice begins, if it takes neighbouring elements of the last axis, whose size is `size`, and cuts no other.
std::optional<int64_t> start_on_last_axis(const ir::Node& slice, int64_t size) {
  const std::optional<Shape> starts = integers_of(slice.input(1));
  const std::optional<Shape> axes = integers_of(slice.input(3));
  if (!starts || !axes || axes->size() != 1 || starts->size() != 1 || !is_last_axis((*axes)[0], slice.input(0)) ||
      (slice.input(4) != nullptr && !is_filled_with(slice.input(4), 1))) {
    return std::nullopt;
  }
  return (*starts)[0] < 0 ? (*starts)[0] + size : (*starts)[0];
}

/// Whether `part` is the first (0) or the second (1) half of the last axis of `x`.
bool is_half_of(const ir::Value* part, const ir::Value* x, int64_t which, int64_t half) {
  const ir::Node* node = part->producer();
  if (node == nullptr || node->input(0) != x || !part->fact.is_tensor() || !part->fact.dim(-1).is(half)) return false;
  if (node->is("Slice")) return start_on_last_axis(*node, 2 * half) == which * half;
  return node->is("Split") && node->outputs().size() == 2 && node->output(which) == part &&
         is_last_axis(node->attribute<int64_t>("axis", 0), x);
}

bool rows_repeat(const Constant& table) {
  if (table.type() != ElementType::Float32) return false;
  const Tensor tensor = table.read();
  const int64_t half = tensor.dim(-1) / 2;
  for (const float *row = tensor.data<float>(), *end = row + tensor.size(); row != end; row += 2 * half) {
    if (!std::equal(row, row + half, row + half)) return false;
  }
  return true;
}

/// Whether the value is another one twice over, along this axis.
bool is_doubled(const ir::Value* value, int64_t axis) {
  const ir::Node* concat = made_by(value, "Concat");
  if (concat == nullptr || concat->inputs().size() != 2 || concat->input(0) != concat->input(1)) return false;
  const auto joined = concat->attribute<int64_t>("axis", 0);
  return joined == axis || joined == axis - value->fact.rank();
}

/// Whether the last axis, of `size`, is sure to have two equal halves. The graph's tables hold each angle twice, and
/// the operator's once.
bool halves_are_equal(const ir::Value* value, int64_t size, Compilation& compilation, int steps_left = 8) {
  if (!value->fact.is_tensor() || value->fact.rank() == 0 || !value->fact.dim(-1).is(size)) return false;
  if (value->constant()) return rows_repeat(*value->constant());
  const ir::Node* node = value->producer();
  if (node == nullptr || node->op.domain != kOnnxDomain || steps_left == 0) return false;
  if (node->is("Concat")) return is_doubled(value, value->fact.rank() - 1);
  if (node->is("Transpose")) return is_doubled(node->input(0), permutation_of(*node).back());
  const auto repeats = [&](const ir::Value* input) {
    return halves_are_equal(input, size, compilation, steps_left - 1);
  };
  if (is_elementwise(*node, compilation)) {
    return std::ranges::all_of(node->inputs(), [&](const ir::Value* input) {
      return input == nullptr || input->fact.size().is(1) || repeats(input);
    });
  }
  const bool keeps_rows = compilation.has(*node, Reshapes) || node->is("Expand") ||
                          (node->is("Gather") && !is_last_axis(node->attribute<int64_t>("axis", 0), node->input(0))) ||
                          (node->is("Slice") && (node->input(4) == nullptr || is_filled_with(node->input(4), 1)));
  return keeps_rows && repeats(node->input(0));
}

/// The first half of a table that is the same for all heads, as [batch or 1, length or 1, size / 2]; or null.
ir::Value* half_table(Patch& patch, ir::Value* table, const Dims& x) {
  const int64_t size = x.back().value();
  if (!halves_are_equal(table, size, patch.compilation()) || table->fact.rank() > 4) return nullptr;
  const Dims dims = Dims::filled(4 - table->fact.rank(), 1) + table->fact.dims;
  if (!dims[1].is(1) || !follow_from_inputs(dims) || !broadcasts_to(dims, x)) return nullptr;
  return patch.add({"Slice"}, {patch.reshape(table, {dims[0], dims[2], size}), patch.integers({0}),
                               patch.integers({size / 2}), patch.integers({2})});
}

bool fuse_rotary(Patch& patch, ir::Node& node) {
  static const Pattern x = any();
  static const Pattern first = any();
  static const Pattern second = any();
  static const Pattern cos = any();
  static const Pattern sin = any();
  static const Pattern turned = op("Concat", {op("Neg", {second}), first});
  static const Pattern rotary = (x * cos) + (turned * sin);
  const auto found = match_to_fuse(rotary, node.output(), patch, "RotaryEmbedding");
  if (!found) return false;
  // The pattern cannot tell x from the cosines.
  const ir::Node* slice = (*found)[first]->producer();
  const bool swapped = slice != nullptr && slice->input(0) == (*found)[cos];
  ir::Value* input = (*found)[swapped ? cos : x];
  const Dims& dims = input->fact.dims;
  if (dims.size() != 4 || !dims[3].is_constant() || dims[3].value() % 2 != 0 || dims[3].is(0)) return false;
  const int64_t half = dims[3].value() / 2;
  const ir::Node& concat = found->node(turned);
  if (concat.inputs().size() != 2 || !is_last_axis(concat.attribute<int64_t>("axis", 0), input) ||
      !is_half_of((*found)[first], input, 0, half) || !is_half_of((*found)[second], input, 1, half)) {
    return false;
  }
  ir::Value* cosines = half_table(patch, (*found)[swapped ? x : cos], dims);
  ir::Value* sines = half_table(patch, (*found)[sin], dims);
  if (cosines == nullptr || sines == nullptr || !known_equal(cosines->fact.dims, sines->fact.dims)) {
    return patch.refuse("RotaryEmbedding", "its tables may differ between heads, or between the halves of a head");
  }
  ir::Value* flat = before_head_split(input);
  if (flat == input || !dims[1].is_constant() || !follow_from_inputs(dims)) {
    return patch.replace(patch.add({"RotaryEmbedding"}, {input, cosines, sines}));
  }
  ir::Value* result = patch.add({"RotaryEmbedding", {{"num_heads", dims[1].value()}}}, {flat, cosines, sines});
  return patch.replace(patch.transpose(patch.reshape(result, {dims[0], dims[2], dims[1], dims[3]}), {0, 2, 1, 3}));
}

}  // namespace

void add_rotary_rules(Rules& rules) { rules.push_back({"Add", fuse_rotary}); }

}  // namespace ortolan::impl::passes
