// Moves a pool that shrinks an image ahead of what it commutes with, which then has fewer pixels to work on.

#include <algorithm>
#include <vector>

#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

/// The node of this type that only the pool reads, if the pool has a stride and one float32 result.
ir::Node* shrunk_by(const ir::Node& pool, OperatorName type) {
  const bool shrinks = std::ranges::any_of(list_of(pool, "strides"), [](int64_t stride) { return stride > 1; });
  const bool applies = shrinks && is_float32(pool.output()) && only_first_output_is_used(pool);
  return applies && sole_user(pool.input(0)) == &pool ? made_by(pool.input(0), type) : nullptr;
}

/// Even without padding, a window overhangs an image that is smaller than itself. That it is not may become a guard.
bool windows_lie_inside(const ir::Node& pool) {
  const std::vector<int64_t> kernel = list_of(pool, "kernel_shape");
  const std::vector<int64_t> dilations = list_of(pool, "dilations");
  bool inside = std::ranges::all_of(list_of(pool, "pads"), [](int64_t pad) { return pad == 0; }) &&
                !text_of(pool, "auto_pad", "").starts_with("SAME") && pool.attribute<int64_t>("ceil_mode", 0) == 0;
  for (int axis = 0; inside && axis < std::ssize(kernel); ++axis)
    inside = assume_at_most((kernel[axis] - 1) * (dilations.empty() ? 1 : dilations[axis]) + 1,
                            pool.input(0)->fact.dim(axis + 2));
  return inside;
}

/// Both are linear, and a mean keeps the bias as long as no padding counts toward it.
bool average_before_pointwise(Patch& patch, ir::Node& pool) {
  ir::Node* conv = shrunk_by(pool, "Conv");
  if (conv == nullptr || !is_pointwise(*conv) || !windows_lie_inside(pool)) return false;
  return patch.replace(patch.add_like(*conv, inputs_with_first(*conv, patch.add_like(pool, {conv->input(0)}))));
}

bool pool_before_joining(Patch& patch, ir::Node& pool) {
  constexpr int64_t kFewestChannels = 16;
  ir::Node* concat = shrunk_by(pool, "Concat");
  const auto fills_vectors = [](const ir::Value* part) {
    return part->fact.is_tensor() && known_less(kFewestChannels - 1, part->fact.dim(1));
  };
  if (concat == nullptr || normalize_axis(concat->attribute<int64_t>("axis", 1), pool.output()->fact.rank()) != 1 ||
      !std::ranges::all_of(concat->inputs(), fills_vectors)) {
    return false;
  }
  // Parts that differ in size must still fail to join.
  const auto is_alike = [&](const ir::Value* part) {
    return known_equal(part->fact.dims.slice(2), concat->output()->fact.dims.slice(2));
  };
  if (!std::ranges::all_of(concat->inputs(), is_alike)) return false;
  std::vector<ir::Value*> parts;
  for (ir::Value* part : concat->inputs()) parts.push_back(patch.add(pool.op, {part}));
  return patch.replace(patch.add_like(*concat, parts));
}

}  // namespace

void add_pooling_rules(Rules& rules) {
  rules.push_back({"AveragePool", average_before_pointwise});
  for (const char* type : {"AveragePool", "MaxPool"}) rules.push_back({type, pool_before_joining});
}

}  // namespace ortolan::impl::passes
