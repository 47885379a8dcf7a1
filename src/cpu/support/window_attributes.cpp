#include "cpu/support/window_attributes.h"

#include <algorithm>
#include <limits>

#include "compute/copy/copy.h"
#include "memory/scratch.h"

namespace ortolan::impl::cpu {
namespace {

constexpr int64_t kLargestSize = std::numeric_limits<int32_t>::max();

void check_sizes(std::span<const int64_t> sizes, const char* name, int64_t least) {
  if (std::ranges::all_of(sizes, [&](int64_t size) { return size >= least && size <= kLargestSize; })) return;
  invalid_graph("attribute '{}' is [{}], but each item must lie in {}..{}. Export the model again.", name, join(sizes),
                least, kLargestSize);
}

void check_length(const Shape& items, const char* name, int rank, int per_axis = 1) {
  if (items.empty() || items.size() == rank) return;
  invalid_graph("attribute '{}' has {} items, but the input has {} spatial axes. Give {} items.", name,
                items.size() * per_axis, rank, rank * per_axis);
}

int64_t item_or(const Shape& items, int axis, int64_t fallback) { return items.empty() ? fallback : items[axis]; }

Dim extent_of(Dim kernel, const compute::WindowAxis& along) { return (kernel - 1) * along.dilation + 1; }

}  // namespace

Shape read_sizes(NodeInfo& node, const char* name, int64_t least) {
  check_sizes(node.integers(name), name, least);
  return Shape(node.integers(name));
}

void expect_image(const Inference& op, size_t index) {
  if (op.input(index).rank() >= 3) return;
  invalid_argument("input '{}' has shape {}, but must have at least 3 axes. Give it as [batch, channels, spatial...].",
                   op.input_name(index), op.input(index).dims);
}

void with_channels_last(const Execution& op, ops::Layout layout, FunctionRef<void(const Tensor&, const Tensor&)> body) {
  const auto view = [&](const Tensor& image) {
    if (layout == ops::Layout::ChannelsLast) return image;
    return image.strided(ops::channels_last(image.shape()), ops::channels_last(image.strides()));
  };
  const Tensor input = view(op.input(0));
  const Tensor output = view(op.output());
  const Scratch<std::byte> input_copy(input.is_contiguous() ? 0 : input.byte_size());
  const Scratch<std::byte> output_copy(output.is_contiguous() ? 0 : output.byte_size());
  const Tensor from(input.type(), input.shape(), input.is_contiguous() ? input.data() : input_copy.data());
  const Tensor to(output.type(), output.shape(), output.is_contiguous() ? output.data() : output_copy.data());
  if (!input.is_contiguous()) compute::copy(input, from, op.threads());
  body(from, to);
  if (output.is_contiguous()) return;
  compute::copy(to.strided(ops::channels_first(to.shape()), ops::channels_first(to.strides())), op.output(),
                op.threads());
}

void check_taps_of_empty_weight(const Dims& weight) {
  constexpr int64_t kMostTaps = 4096;
  const std::optional<Shape> shape = constant_shape(weight);
  if (!shape || shape->size() < 2 || element_count(*shape) > 0 || element_count(shape->slice(2)) <= kMostTaps) return;
  invalid_argument("the weight {} has no channels, but more than {} taps. Check the shapes that the model computes.",
                   weight, kMostTaps);
}

WindowAttributes::WindowAttributes(NodeInfo& node, Use use)
    : use_(use),
      auto_pad_(node.text("auto_pad", "").empty()
                    ? AutoPad::NotSet
                    : node.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"}, AutoPad::NotSet)),
      ceil_mode_(node.flag("ceil_mode") && !pads_to_same()),
      kernel_shape_(read_sizes(node, "kernel_shape", 1)),
      strides_(read_sizes(node, "strides", 1)),
      dilations_(read_sizes(node, "dilations", 1)) {
  const std::span<const int64_t> pads = node.integers("pads");
  check_sizes(pads, "pads", 0);
  if (pads.size() % 2 != 0) {
    invalid_graph("attribute 'pads' has {} items. Give two for each spatial axis.", pads.size());
  }
  if (auto_pad_ != AutoPad::NotSet && std::ranges::any_of(pads, [](int64_t pad) { return pad != 0; })) {
    invalid_graph("it has both 'auto_pad' and 'pads' [{}], which exclude each other. Remove one.", join(pads));
  }
  pads_before_ = Shape(pads.first(pads.size() / 2));
  pads_after_ = Shape(pads.last(pads.size() / 2));
}

void WindowAttributes::check_kernel(int rank, const Dims& kernel) const {
  check_length(kernel_shape_, "kernel_shape", rank);
  check_length(strides_, "strides", rank);
  check_length(dilations_, "dilations", rank);
  check_length(pads_before_, "pads", rank, 2);
  if (kernel.size() != rank) {
    invalid_argument("the kernel has shape {}, but the input has {} spatial axes. Give a kernel with as many.", kernel,
                     rank);
  }
  for (int axis = 0; axis < rank; ++axis) {
    if (known_less(kernel[axis], 1)) {
      invalid_argument("the kernel has shape {}. Give it at least one tap on each axis.", kernel);
    }
    if (!kernel_shape_.empty() && known_different(kernel[axis], kernel_shape_[axis])) {
      invalid_argument("attribute 'kernel_shape' is {}, but the weight's kernel is {}. Make them agree.", kernel_shape_,
                       kernel);
    }
  }
}

compute::WindowAxis WindowAttributes::declared(int axis) const {
  return {.stride = item_or(strides_, axis, 1),
          .dilation = item_or(dilations_, axis, 1),
          .pad_before = item_or(pads_before_, axis, 0),
          .pad_after = item_or(pads_after_, axis, 0)};
}

void WindowAttributes::split_padding(int64_t total, compute::WindowAxis& along) const {
  // A shortfall, which only a transposed window can have, lengthens the end.
  along.pad_before = std::max<int64_t>(auto_pad_ == AutoPad::SameUpper ? total / 2 : total - total / 2, 0);
  along.pad_after = total - along.pad_before;
}

Dim WindowAttributes::strides_within(Dim slack, int64_t stride) const {
  if (ceil_mode_) return ceil_div(slack, stride);
  if (use_ != Use::Pool || stride == 1 || assume_at_most(0, slack)) return floor_div(slack, stride);
  return floor_div(max(slack, 0), stride) + ceil_div(min(slack, 0), stride);
}

Dim WindowAttributes::output_size(int axis, Dim input, Dim kernel) const {
  const compute::WindowAxis along = declared(axis);
  const Dim extent = extent_of(kernel, along);
  if (pads_to_same()) return ceil_div(input, along.stride);
  const Dim padded = input + along.pad_before + along.pad_after;
  const Dim size = strides_within(padded - extent, along.stride) + 1;
  if (known_less(size, 0)) {
    invalid_argument("spatial axis {} has size {} ({} with its padding), but the window spans {}. Feed a larger input.",
                     axis, input, padded, extent);
  }
  // Rounding up adds no window that would start in the padding at the end.
  return ceil_mode_ ? min(size, ceil_div(input + along.pad_before, along.stride)) : size;
}

Dims WindowAttributes::output_sizes(const Dims& input, const Dims& kernel) const {
  check_kernel(input.size(), kernel);
  Dims sizes;
  for (int axis = 0; axis < input.size(); ++axis) sizes.push_back(output_size(axis, input[axis], kernel[axis]));
  return sizes;
}

compute::Window WindowAttributes::resolve(const Shape& input, const Shape& kernel) const {
  compute::Window window;
  for (int axis = 0; axis < input.size(); ++axis) {
    compute::WindowAxis along = declared(axis);
    along.input = input[axis];
    along.kernel = kernel[axis];
    along.output = output_size(axis, input[axis], kernel[axis]).value();
    if (pads_to_same()) {
      split_padding(std::max<int64_t>(along.position(along.output - 1) + along.extent() - along.input, 0), along);
    }
    window.push_back(along);
  }
  return window;
}

Dim WindowAttributes::transposed_size(int axis, Dim output, Dim kernel, const Shape& extra, const Shape& wanted) const {
  const compute::WindowAxis along = declared(axis);
  const Dim full = (output - 1) * along.stride + extent_of(kernel, along) + item_or(extra, axis, 0);
  if (!wanted.empty()) return wanted[axis];
  if (pads_to_same()) return output * along.stride;
  const Dim size = full - along.pad_before - along.pad_after;
  if (known_less(size, 0)) {
    invalid_argument("spatial axis {} has size {}, which leaves {} after the padding is cut. Feed a larger input.",
                     axis, output, size);
  }
  return size;
}

Dims WindowAttributes::transposed_sizes(const Dims& output, const Dims& kernel, const Shape& extra,
                                        const Shape& wanted) const {
  check_kernel(output.size(), kernel);
  check_length(extra, "output_padding", output.size());
  check_length(wanted, "output_shape", output.size());
  Dims sizes;
  for (int axis = 0; axis < output.size(); ++axis) {
    sizes.push_back(transposed_size(axis, output[axis], kernel[axis], extra, wanted));
  }
  return sizes;
}

compute::Window WindowAttributes::resolve_transposed(const Shape& output, const Shape& kernel, const Shape& extra,
                                                     const Shape& wanted) const {
  compute::Window window;
  for (int axis = 0; axis < output.size(); ++axis) {
    compute::WindowAxis along = declared(axis);
    along.output = output[axis];
    along.kernel = kernel[axis];
    along.input = transposed_size(axis, output[axis], kernel[axis], extra, wanted).value();
    if (pads_to_same() || !wanted.empty()) {
      split_padding((along.output - 1) * along.stride + along.extent() + item_or(extra, axis, 0) - along.input, along);
    }
    window.push_back(along);
  }
  return window;
}

ConvolutionAttributes::ConvolutionAttributes(NodeInfo& node) : window(node), groups(node.integer("group", 1)) {
  if (groups < 1) invalid_graph("attribute 'group' is {}. Give a positive number.", groups);
}

Dims ConvolutionAttributes::output_dims(const Dims& input, const Dims& weight) const {
  check_taps_of_empty_weight(weight);
  if (input.size() < 3 || weight.size() != input.size()) {
    invalid_argument(
        "the input has shape {} and the weight {}, but both must have the same number of axes, at least 3. Give them "
        "as [batch, channels, spatial...] and [filters, channels / group, kernel...].",
        input, weight);
  }
  if (!unify(input[1], weight[1] * groups)) {
    invalid_argument(
        "the input {} has {} channels, but the weight {} with group {} takes {}. Give the input as [batch, channels, "
        "spatial...].",
        input, input[1], weight, groups, weight[1] * groups);
  }
  if (weight[0].is_constant() && weight[0].value() % groups != 0) {
    invalid_argument("the weight {} has {} filters, which do not divide into {} groups. Check attribute 'group'.",
                     weight, weight[0], groups);
  }
  return Dims{input[0], weight[0]} + window.output_sizes(input.slice(2), weight.slice(2));
}

}  // namespace ortolan::impl::cpu
