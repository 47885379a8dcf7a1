#pragma once

#include <algorithm>

#include "base/function_ref.h"
#include "compute/image/window.h"
#include "ops/layout.h"
#include "provider/execution.h"
#include "provider/inference.h"
#include "provider/node_info.h"

namespace ortolan::impl::cpu {

/// The attributes that slide a window over spatial axes: auto_pad, ceil_mode, dilations, kernel_shape, pads, strides.
/// Sizes here are those of the spatial axes alone.
class WindowAttributes {
 public:
  /// A pool keeps one partial window where the input falls short of it by less than a stride, as in ONNX Runtime.
  enum class Use : uint8_t { Pool, Other };

  explicit WindowAttributes(NodeInfo& node, Use use = Use::Other);

  bool rounds_up() const { return ceil_mode_; }

  /// Empty if the node leaves it to the weight.
  const Shape& kernel_shape() const { return kernel_shape_; }
  /// Empty if the node leaves them all at 1.
  const Shape& strides() const { return strides_; }
  bool is_dilated() const { return std::ranges::count(dilations_, 1) < dilations_.size(); }

  /// For a shape rule: checks the attributes against the sizes, and gives the output's.
  Dims output_sizes(const Dims& input, const Dims& kernel) const;
  /// The window, for sizes that `output_sizes` has accepted.
  compute::Window resolve(const Shape& input, const Shape& kernel) const;

  /// For an operator that runs a window backwards, from its outputs to its input: the size of that input.
  /// `extra` is added at the end of each axis, and `wanted` overrides the pads; either may be empty.
  Dims transposed_sizes(const Dims& output, const Dims& kernel, const Shape& extra = {},
                        const Shape& wanted = {}) const;
  /// The window that is run backwards. Its pads may be negative.
  compute::Window resolve_transposed(const Shape& output, const Shape& kernel, const Shape& extra = {},
                                     const Shape& wanted = {}) const;

 private:
  enum class AutoPad : uint8_t { NotSet, SameUpper, SameLower, Valid };

  void check_kernel(int rank, const Dims& kernel) const;
  bool pads_to_same() const { return auto_pad_ == AutoPad::SameUpper || auto_pad_ == AutoPad::SameLower; }
  /// An axis with the stride, dilation and pads that the attributes spell out.
  compute::WindowAxis declared(int axis) const;
  void split_padding(int64_t total, compute::WindowAxis& along) const;
  Dim strides_within(Dim slack, int64_t stride) const;
  Dim output_size(int axis, Dim input, Dim kernel) const;
  Dim transposed_size(int axis, Dim output, Dim kernel, const Shape& extra, const Shape& wanted) const;

  Use use_;
  AutoPad auto_pad_;
  bool ceil_mode_;
  Shape kernel_shape_, strides_, dilations_, pads_before_, pads_after_;
};

/// Reads a list of sizes, none below `least` nor so large that arithmetic on them could overflow.
Shape read_sizes(NodeInfo& node, const char* name, int64_t least);

/// Throws unless the input has a batch axis, a channel axis and at least one more.
void expect_image(const Inference& op, size_t index);

/// Calls `body` with input 0 and the output, both in `layout`, as contiguous images that have their channels last.
void with_channels_last(const Execution& op, ops::Layout layout, FunctionRef<void(const Tensor&, const Tensor&)> body);

/// A convolution visits every tap, and the size of an empty weight puts no bound on their number.
void check_taps_of_empty_weight(const Dims& weight);

/// What every kind of convolution reads from its node.
struct ConvolutionAttributes {
  explicit ConvolutionAttributes(NodeInfo& node);

  /// For a shape rule: checks an input [batch, channels, spatial...] against a weight [filters, channels / groups,
  /// kernel...], and gives [batch, filters, spatial...].
  Dims output_dims(const Dims& input, const Dims& weight) const;

  WindowAttributes window;
  int64_t groups;
};

}  // namespace ortolan::impl::cpu
