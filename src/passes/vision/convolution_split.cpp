// Convolutions that are faster as the sum of several.

#include <algorithm>
#include <utility>
#include <vector>

#include "compute/copy/copy.h"
#include "ops/layers.h"
#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

using namespace ops::layer;

/// A convolution of joined channels is the sum of one for each part. That spares the copy that joins them, which pays
/// where the partial sums are much smaller.
bool distribute_over_concat(Patch& patch, ir::Node& node) {
  constexpr int64_t kLeastSaving = 4;
  constexpr int64_t kFewestChannels = 16;
  const ir::Node* concat = made_by(node.input(0), "Concat");
  if (concat == nullptr || sole_user(concat->output()) != &node || !is_float32(node.output()) ||
      node.attribute<int64_t>("group", 1) != 1 || !node.input(Weight)->constant() ||
      sole_user(node.input(Weight)) != &node) {
    return false;
  }
  const Shape& shape = node.input(Weight)->constant()->shape();
  const auto is_wide = [&](const ir::Value* part) {
    return part->fact.is_tensor() && part->fact.dim(1).is_constant() && part->fact.dim(1).value() >= kFewestChannels;
  };
  const int64_t shrinkage = element_count(Shape(list_of(node, "strides")));
  if (normalize_axis(concat->attribute<int64_t>("axis", 1), shape.size()) != 1 ||
      !std::ranges::all_of(concat->inputs(), is_wide) ||
      kLeastSaving * (std::ssize(concat->inputs()) - 1) * shape[0] / shrinkage > shape[1]) {
    return false;
  }
  const Tensor weight = node.input(Weight)->constant()->read();
  ir::Value* sum = nullptr;
  int64_t first = 0;
  for (ir::Value* part : concat->inputs()) {
    const int64_t channels = part->fact.dim(1).value();
    ir::Value* own = patch.constant(
        compute::clone(weight.sliced(1, std::exchange(first, first + channels), channels), single_thread()));
    sum = sum == nullptr ? patch.add(node.op, {part, own, node.input(Bias)})
                         : patch.add({"Add"}, {patch.add(node.op, {part, own}), sum});
  }
  return patch.replace(sum);
}

/// A vocoder's kernel of 9 to 13 taps is too long for Toom-Cook's algorithm. Its even and its odd taps are two kernels
/// that are short enough, with twice the dilation.
bool split_long_kernel(Patch& patch, ir::Node& node) {
  constexpr int64_t kFewestChannels = 32;
  if (!is_float32(node.output()) || !node.input(Weight)->constant()) return false;
  const Shape& shape = node.input(Weight)->constant()->shape();
  const std::vector<int64_t> pads = list_of(node, "pads");
  if (shape.size() != 3 || pads.size() != 2 || std::min(shape[0], shape[1]) < kFewestChannels) return false;
  const int64_t half = shape[2] / 2;
  const int64_t dilation = element_count(Shape(list_of(node, "dilations")));
  if (shape[2] % 2 == 0 || half < 4 || half > 6 || std::ranges::min(pads) < dilation ||
      element_count(Shape(list_of(node, "strides"))) != 1 || node.attribute<int64_t>("group", 1) != 1 ||
      text_of(node, "auto_pad", "NOTSET") != "NOTSET" || sole_user(node.input(Weight)) != &node) {
    return false;
  }
  const Tensor weight = node.input(Weight)->constant()->read();
  const ir::Operator dilated =
      ops::with(ops::without(node.op, "kernel_shape"), {"dilations", std::vector{checked_multiply(2, dilation)}});
  const auto part = [&](int64_t first, ir::Value* bias) {
    const std::vector own_pads{pads[0] - first * dilation, pads[1] - first * dilation};
    const Tensor taps = compute::clone(weight.sliced(2, first, half + 1 - first, 2), single_thread());
    return patch.add(ops::with(dilated, {"pads", own_pads}), {node.input(0), patch.constant(taps), bias});
  };
  ir::Value* even = part(0, node.input(Bias));
  return patch.replace(patch.add({"Add"}, {part(1, nullptr), even}));
}

}  // namespace

void add_convolution_split_rules(Rules& rules) {
  rules.push_back({"Conv", distribute_over_concat});
  rules.push_back({"Conv", split_long_kernel});
}

}  // namespace ortolan::impl::passes
