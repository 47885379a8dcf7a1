// Keeps images with their channels last from one convolution to the next.
//
// Each convolution first becomes its channels-last form between two Transposes. The Transpose after it then sinks
// through every operator that can work in either layout, until it meets the one before the next convolution, and the
// two cancel. No rule depends on an image's size.

#include "ops/layout.h"

#include <algorithm>
#include <vector>

#include "compute/conv/planar.h"
#include "ops/layers.h"
#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

using Values = std::vector<ir::Value*>;

/// The channels-last image of which `value` is a channels-first view, or null.
ir::Value* image_behind(const ir::Value* value) {
  const ir::Node* transpose = made_by(value, "Transpose");
  if (transpose == nullptr || !value->fact.is_tensor() || value->fact.rank() < 3) return nullptr;
  return permutation_of(*transpose) == ops::channels_first(ops::first_axes(value->fact.rank())) ? transpose->input(0)
                                                                                                : nullptr;
}

/// `value`, which broadcasts to a channels-first image of this rank, as it does to a channels-last one.
ir::Value* to_channels_last(Patch& patch, ir::Value* value, int rank) {
  if (value == nullptr || (value->fact.rank() < rank && value->fact.size().is(1))) return value;
  if (value->fact.rank() < rank) {
    value = patch.add({"Unsqueeze"}, {value, patch.integers(Dims(ops::first_axes(rank - value->fact.rank())))});
  }
  if (ir::Value* image = image_behind(value)) return image;
  // With three axes, this Transpose looks like the one that sinks. An Identity hides it until the sweep is over.
  return patch.add({"Identity"}, {patch.transpose(value, ops::channels_last(ops::first_axes(rank)))});
}

ir::Value* to_channels_first(Patch& patch, ir::Value* image, int rank) {
  return patch.transpose(image, ops::channels_first(ops::first_axes(rank)));
}

/// Where an axis of a channels-first image lies in a channels-last one.
int64_t moved_axis(int64_t axis, int rank) {
  return ops::channels_first(ops::first_axes(rank))[normalize_axis(axis, rank)];
}

std::vector<int64_t> moved_axes(const Axes& axes, int rank) {
  std::vector<int64_t> moved;
  for (const int64_t axis : axes) moved.push_back(moved_axis(axis, rank));
  return moved;
}

/// Replaces `node` by `op` on these channels-last inputs, and a Transpose.
bool replace_on_images(Patch& patch, ir::Node& node, ir::Operator op, Values inputs) {
  ir::Value* result = patch.add_in_place_of(node, std::move(op), std::move(inputs)).output();
  return patch.replace(to_channels_first(patch, result, node.output()->fact.rank()));
}

/// The node's inputs, with the image behind the first in its place. Empty unless there is one, and the node's result is
/// known.
Values inputs_on_image(const ir::Node& node) {
  ir::Value* image = image_behind(node.input(0));
  if (image == nullptr || !only_first_output_is_used(node) || !node.output()->fact.is_tensor()) return {};
  return inputs_with_first(node, image);
}

/// Whether a node is near, before or after `value`, that would gladly give or take an image with its channels last.
bool wants_channels_last(const ir::Value* value, bool looks_ahead, const Compilation& compilation, int& budget) {
  const auto wants = [&](const ir::Node* node) {
    if (node == nullptr) return false;
    if (node->is("Transpose") || compilation.has(*node, Windowed) || --budget <= 0) return true;
    const auto goes_on = [&](const ir::Value* next) {
      return wants_channels_last(next, looks_ahead, compilation, budget);
    };
    return looks_ahead ? std::ranges::any_of(node->outputs(), goes_on) : std::ranges::any_of(node->inputs(), goes_on);
  };
  return value != nullptr && (looks_ahead ? std::ranges::any_of(value->users(), wants) : wants(value->producer()));
}

/// A convolution stays as it is if its channels, or those of its groups, would fill no vector, or if it alone would
/// need its images transposed.
bool is_faster_planar(const ir::Node& conv, const Compilation& compilation) {
  constexpr int64_t kFewChannels = 4;
  if (conv.is(ops::kInt8Conv)) return false;
  const auto is_alone = [&] {
    int budget = 64;
    return !wants_channels_last(conv.input(0), false, compilation, budget) &&
           !wants_channels_last(conv.output(), true, compilation, budget);
  };
  const Dims& dims = conv.input(ops::layer::Weight)->fact.dims;
  const std::optional<Shape> weight = constant_shape(dims);
  // Of a weight that is fed, only the channels of a group may be known.
  if (!weight) return dims.size() > 1 && known_at_most(dims[1], kFewChannels) && is_alone();
  const compute::Filter filter(*weight, conv.attribute<int64_t>("group", 1), conv.is("ConvTranspose"));
  if (std::max(filter.all_inputs(), filter.all_outputs()) <= kFewChannels) return true;
  const bool has_narrow_groups = filter.groups > 1 && !filter.is_depthwise() && filter.outputs < 2 * kFewChannels;
  return compute::PlanarConvolution::suits(filter, list_of(conv, "strides")) && (has_narrow_groups || is_alone());
}

template <const OperatorName& kChannelsLast>
bool lower_convolution(Patch& patch, ir::Node& node) {
  const Fact& result = node.output()->fact;
  if (!result.is_tensor() || result.type == ElementType::Float64 || is_faster_planar(node, patch.compilation()))
    return false;
  Values inputs = inputs_with_first(node, to_channels_last(patch, node.input(0), result.rank()));
  return replace_on_images(patch, node, ops::named(kChannelsLast, node.op.attributes), std::move(inputs));
}

/// For a node that treats all its inputs alike: they all change layout if one that is not broadcast has.
Values all_inputs_as_images(Patch& patch, const ir::Node& node) {
  if (node.output() == nullptr || !node.output()->fact.is_tensor()) return {};
  const Dims& dims = node.output()->fact.dims;
  const auto is_one = [](Dim dim) { return dim.is(1); };
  const auto leads = [&](const ir::Value* input) {
    return image_behind(input) != nullptr && input->fact.rank() == dims.size() &&
           (node.is("Concat") ||
            std::ranges::count_if(input->fact.dims, is_one) <= std::ranges::count_if(dims, is_one));
  };
  if (std::ranges::none_of(node.inputs(), leads)) return {};
  Values inputs;
  for (ir::Value* input : node.inputs()) inputs.push_back(to_channels_last(patch, input, dims.size()));
  return inputs;
}

bool sink_through_elementwise(Patch& patch, ir::Node& node) {
  // Before opset 7, an attribute may say along which axis an input broadcasts.
  if (!is_elementwise(node, patch.compilation()) || node.op.opset < 7) return false;
  Values inputs = all_inputs_as_images(patch, node);
  return !inputs.empty() && replace_on_images(patch, node, node.op, std::move(inputs));
}

ir::Operator with_moved_axis(const ir::Node& node, int64_t fallback) {
  return ops::with(node.op, {"axis", moved_axis(node.attribute("axis", fallback), node.input(0)->fact.rank())});
}

bool sink_through_concat(Patch& patch, ir::Node& node) {
  Values inputs = all_inputs_as_images(patch, node);
  return !inputs.empty() && replace_on_images(patch, node, with_moved_axis(node, 1), std::move(inputs));
}

bool sink_through_split(Patch& patch, ir::Node& node) {
  Values inputs = inputs_with_first(node, image_behind(node.input(0)));
  if (inputs[0] == nullptr) return false;
  const ir::Node& split = patch.add_node(with_moved_axis(node, 0), std::move(inputs), node.outputs().size());
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    if (node.output(i) != nullptr) {
      patch.replace(node.output(i), to_channels_first(patch, split.output(i), node.input(0)->fact.rank()));
    }
  }
  return true;
}

bool sink_through_softmax(Patch& patch, ir::Node& node) {
  Values inputs = inputs_on_image(node);
  if (inputs.empty() || node.op.opset < 13) return false;
  const bool over_channels = normalize_axis(node.attribute<int64_t>("axis", -1), inputs[0]->fact.rank()) == 1;
  return over_channels && replace_on_images(patch, node, with_moved_axis(node, -1), std::move(inputs));
}

/// Slice and Pad list their axes in input 3, one for each item, or each two items, of input 1.
bool sink_through_listed_axes(Patch& patch, ir::Node& node) {
  Values inputs = inputs_on_image(node);
  if (inputs.size() < 2 || !inputs[1]->fact.size().is_constant()) return false;
  const int64_t count = inputs[1]->fact.size().value() / (node.is("Pad") ? 2 : 1);
  const std::optional<Axes> axes = node.input(3) != nullptr ? integers_of(node.input(3)) : ops::first_axes(count);
  if (!axes) return false;
  inputs.resize(std::max<size_t>(inputs.size(), 4));
  inputs[3] = patch.integers(inputs[1]->fact.type, {count}, Dims(moved_axes(*axes, inputs[0]->fact.rank())));
  return replace_on_images(patch, node, {node.op.type, node.op.attributes}, std::move(inputs));
}

bool sink_through_reshape(Patch& patch, ir::Node& node) {
  const Values inputs = inputs_on_image(node);
  if (inputs.empty()) return false;
  const Dims& dims = node.output()->fact.dims;
  if (dims.size() < 3 || !known_equal(dims.slice(0, 2), node.input(0)->fact.dims.slice(0, 2)) || !can_spell(dims))
    return false;
  return patch.replace(to_channels_first(patch, patch.reshape(inputs[0], ops::channels_last(dims)), dims.size()));
}

/// ShuffleNet's channel shuffle: a Reshape to [batch, groups, channels, spatial...], a swap of those two axes, and a
/// Reshape back.
bool sink_through_channel_shuffle(Patch& patch, ir::Node& node) {
  const ir::Node* swap = made_by(node.input(0), "Transpose");
  const ir::Node* split = swap != nullptr ? made_by(swap->input(0), "Reshape") : nullptr;
  ir::Value* image = split != nullptr ? image_behind(split->input(0)) : nullptr;
  if (image == nullptr || !node.output()->fact.is_tensor() || !split->output()->fact.is_tensor()) return false;
  const Dims& dims = split->input(0)->fact.dims;
  const Dims& groups = split->output()->fact.dims;
  const int rank = dims.size();
  if (groups.size() != rank + 1 || !known_equal(groups.slice(0, 1) + groups.slice(3), dims.slice(0, 1) + dims.slice(2)))
    return false;
  const auto swapping = [&](int axis) {
    Axes order = ops::first_axes(rank + 1);
    std::swap(order[axis], order[axis + 1]);
    return order;
  };
  const Dims pixels = image->fact.dims.slice(0, rank - 1) + groups.slice(1, 3);
  if (permutation_of(*swap) != swapping(1) || !known_equal(node.output()->fact.dims, dims) || !can_spell(pixels) ||
      !can_spell(image->fact.dims))
    return false;
  ir::Value* shuffled = patch.transpose(patch.reshape(image, pixels), swapping(rank - 1));
  return patch.replace(to_channels_first(patch, patch.reshape(shuffled, image->fact.dims), rank));
}

bool reduce_on_image(Patch& patch, ir::Node& node, std::string type, ir::Value* image, const Axes& axes) {
  const int rank = image->fact.rank();
  const auto keeps_axes = node.attribute<int64_t>("keepdims", 1);
  ir::Operator reduce{std::move(type), {{"keepdims", keeps_axes}}};
  Values inputs{image, patch.integers(Dims(moved_axes(axes, rank)))};
  if (keeps_axes != 0) return replace_on_images(patch, node, std::move(reduce), std::move(inputs));
  // The axes that are left keep their order if the channels go, or else all spatial axes.
  const bool keeps_order = std::ranges::count(axes, 1) > 0 || axes == ops::first_axes(rank).slice(2);
  return keeps_order && patch.replace(patch.add_in_place_of(node, std::move(reduce), std::move(inputs)).output());
}

bool sink_through_reduction(Patch& patch, ir::Node& node) {
  const Values inputs = inputs_on_image(node);
  const std::optional<Axes> axes = inputs.empty() ? std::nullopt : reduced_axes(node);
  return axes && reduce_on_image(patch, node, node.op.type, inputs[0], *axes);
}

bool sink_through_global_pool(Patch& patch, ir::Node& node) {
  const Values inputs = inputs_on_image(node);
  return !inputs.empty() && reduce_on_image(patch, node, node.is("GlobalMaxPool") ? "ReduceMax" : "ReduceMean",
                                            inputs[0], ops::first_axes(inputs[0]->fact.rank()).slice(2));
}

template <const OperatorName& kChannelsLast>
bool sink_through_pool(Patch& patch, ir::Node& node) {
  Values inputs = inputs_on_image(node);
  if (inputs.empty()) return false;
  ir::Operator pool = ops::named(kChannelsLast, node.op.attributes);
  pool.opset = node.op.opset;
  ir::Value* pooled = patch.add(std::move(pool), std::move(inputs));
  return patch.replace(to_channels_first(patch, pooled, node.output()->fact.rank()));
}

/// Whether a convolution, or a pool that has its channels last, reads the value within a few steps.
bool feeds_convolution(const ir::Value* value, const Compilation& compilation, int& budget) {
  return value != nullptr && std::ranges::any_of(value->users(), [&](const ir::Node* user) {
           return (user->op.domain == kFusedDomain && compilation.has(*user, Windowed)) ||
                  (--budget > 0 && feeds_convolution(user->output(), compilation, budget));
         });
}

/// Not the Resize that ends a network, whose input is cheaper to transpose than its output.
bool sink_through_resize(Patch& patch, ir::Node& node) {
  Values inputs = inputs_on_image(node);
  if (int budget = 64; inputs.empty() || !feeds_convolution(node.output(), patch.compilation(), budget)) return false;
  const int rank = inputs[0]->fact.rank();
  const auto listed = list_of(node, "axes");
  const Axes axes = listed.empty() ? ops::first_axes(rank) : Axes(listed);
  return replace_on_images(patch, node, ops::with(node.op, {"axes", moved_axes(axes, rank)}), std::move(inputs));
}

/// Normalises each group of channels, as elementwise operators that can fuse with what follows.
ir::Value* normalize_groups(Patch& patch, const ir::Node& norm, ir::Value* image, int64_t groups) {
  const ir::Node& moments =
      patch.add_node(ops::write(ops::GroupMoments{groups, norm.attribute("epsilon", 1e-5F)}), {image}, 2);
  return patch.add({"Mul"}, {patch.add({"Sub"}, {image, moments.output(ops::GroupMoments::Mean)}),
                             moments.output(ops::GroupMoments::InverseDeviation)});
}

bool sink_through_normalization(Patch& patch, ir::Node& node) {
  const Values inputs = inputs_on_image(node);
  if (inputs.empty() || !is_float32(inputs[0])) return false;
  const Dim channels = inputs[0]->fact.dim(-1);
  if (!channels.is_constant() || channels.is(0) || !inputs[1]->fact.size().is(channels.value())) return false;
  ir::Value* unit = normalize_groups(patch, node, inputs[0], node.attribute("num_groups", channels.value()));
  ir::Value* result = patch.add({"Add"}, {patch.add({"Mul"}, {unit, inputs[1]}), inputs[2]});
  return patch.replace(to_channels_first(patch, result, inputs[0]->fact.rank()));
}

/// PyTorch's GroupNorm: a plain InstanceNormalization between a Reshape to [batch, groups, -1] and one back.
bool sink_through_reshaped_normalization(Patch& patch, ir::Node& node) {
  const ir::Node* norm = made_by(node.input(0), "InstanceNormalization");
  const ir::Node* grouping = norm != nullptr ? made_by(norm->input(0), "Reshape") : nullptr;
  ir::Value* image = grouping != nullptr ? image_behind(grouping->input(0)) : nullptr;
  if (!is_float32(image) || !is_float32(node.output()) || !is_float32(norm->output())) return false;
  const Fact& source = grouping->input(0)->fact;
  const Dim groups = norm->output()->fact.dim(1);
  const bool splits_channels = groups.is_constant() && groups.value() > 0 && source.dim(1).is_constant() &&
                               source.dim(1).value() % groups.value() == 0 &&
                               known_equal(source.dim(0), norm->output()->fact.dim(0));
  return splits_channels && known_equal(source.dims, node.output()->fact.dims) && is_filled_with(norm->input(1), 1) &&
         is_filled_with(norm->input(2), 0) &&
         patch.replace(to_channels_first(patch, normalize_groups(patch, *norm, image, groups.value()), source.rank()));
}

/// With one scale, the order of the elements does not matter.
bool sink_through_quantization(Patch& patch, ir::Node& node) {
  const ir::Node* transpose = made_by(node.input(0), "Transpose");
  if (transpose == nullptr || node.output() == nullptr || !node.output()->fact.is_tensor()) return false;
  if (node.input(1) != nullptr && !has_one_element(node.input(1))) return false;
  const ir::Node& sunk = patch.add_in_place_of(node, node.op, inputs_with_first(node, transpose->input(0)));
  for (size_t i = 1; i < node.outputs().size(); ++i) {
    if (node.output(i) != nullptr) patch.replace(node.output(i), sunk.output(i));
  }
  return patch.replace(patch.transpose(sunk.output(), permutation_of(*transpose)));
}

}  // namespace

void add_channels_last_rules(Rules& rules) {
  rules.push_back({"Conv", lower_convolution<ops::kChannelsLastConv>});
  rules.push_back({"ConvTranspose", lower_convolution<ops::kChannelsLastConvTranspose>});
  rules.push_back({ops::kInt8Conv, lower_convolution<ops::kChannelsLastInt8Conv>});
}

void add_layout_rules(Rules& rules) {
  const auto add = [&](std::initializer_list<const char*> types, bool (*rule)(Patch&, ir::Node&)) {
    for (const char* type : types) rules.push_back({type, rule});
  };
  rules.push_back({Everywhere(), sink_through_elementwise});
  add({"Concat"}, sink_through_concat);
  add({"Split"}, sink_through_split);
  add({"Softmax", "LogSoftmax"}, sink_through_softmax);
  add({"Slice", "Pad"}, sink_through_listed_axes);
  add({"Reshape"}, sink_through_reshape);
  add({"Reshape"}, sink_through_channel_shuffle);
  add({"Reshape"}, sink_through_reshaped_normalization);
  add({"ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceL2"}, sink_through_reduction);
  add({"GlobalAveragePool", "GlobalMaxPool"}, sink_through_global_pool);
  add({"MaxPool"}, sink_through_pool<ops::kChannelsLastMaxPool>);
  add({"AveragePool"}, sink_through_pool<ops::kChannelsLastAveragePool>);
  add({"Resize", "Upsample"}, sink_through_resize);
  add({"InstanceNormalization", "GroupNormalization"}, sink_through_normalization);
  add({"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"}, sink_through_quantization);
}

}  // namespace ortolan::impl::passes
