// Conv and ConvTranspose, and their channels-last forms (ops/layers.h). Only those may use Winograd's algorithm.

#include "compute/conv/conv.h"

#include <algorithm>
#include <cmath>

#include "compute/conv/planar.h"
#include "compute/copy/copy.h"
#include "cpu/linear/shape_rules.h"
#include "cpu/support/window_attributes.h"
#include "cpu/vision/filter_weights.h"
#include "ops/layers.h"
#include "ops/layout.h"
#include "ops/program.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

using namespace ops::layer;

constexpr size_t kFirstOperand = Bias + 1;

enum class Direction : uint8_t { Forward, Transposed };

class Conv final : public Kernel {
 public:
  Conv(NodeInfo& node, Direction direction, ops::Layout layout)
      : Kernel({.strided = {0, 3, 4, 5, 6, 7, 8, 9}, .computes_in_float32 = true}),
        attributes_(node),
        transposed_(direction == Direction::Transposed),
        layout_(layout),
        weights_(layout == ops::Layout::ChannelsLast && !node.flag(ops::kExactAttribute),
                 attributes_.window.is_dilated()) {
    if (layout == ops::Layout::ChannelsLast) {
      program_ = ops::read_program(node);
      integer_bits_ = node.integer(ops::kIntegerBits, 0);
    }
    if (transposed_) {
      output_padding_ = read_sizes(node, "output_padding", 0);
      output_shape_ = read_sizes(node, "output_shape", 0);
    }
  }

  void infer(Inference& op) const override {
    expect_image(op, 0);
    const Dims input = from_layout(layout_, op.input(X).dims);
    const Dims& weight = op.input(Weight).dims;
    const Dims output = transposed_ ? transposed_dims(input, weight) : attributes_.output_dims(input, weight);
    if (op.has_input(Bias)) op.expect_dims(Bias, {output[1]});
    const Dims result = to_layout(layout_, output);
    for (size_t i = kFirstOperand; i < op.input_count(); ++i) expect_broadcast_to(op, i, result);
    op.set_output(0, op.input(X).type, result);
  }

  void prepare(Preparation& op) override {
    const Constant* weight = op.constant(Weight);
    if (weight != nullptr && !is_planar(weight->shape()))
      weights_.prepare(op, attributes_.groups, transposed_, integer_bits_);
  }

  void execute(Execution& op) const override {
    if (op.output().type() == ElementType::Float64) return execute_float64(op);
    if (is_planar(op.input(Weight).shape()) && try_planar(op)) return;
    with_channels_last(op, layout_, [&](const Tensor& input, const Tensor& output) { convolve(op, input, output); });
  }

  int64_t multiply_adds(const Execution& op) const override {
    return (transposed_ ? op.input(X) : op.output()).size() * element_count(op.input(Weight).shape().slice(1));
  }

 private:
  /// Some exporters put the batch and the channels in front.
  Shape wanted_sizes(int spatial_rank) const {
    return output_shape_.size() == spatial_rank + 2 ? output_shape_.slice(2) : output_shape_;
  }

  Dims transposed_dims(const Dims& input, const Dims& weight) const {
    check_taps_of_empty_weight(weight);
    if (weight.size() != input.size() || !unify(input[1], weight[0])) {
      invalid_argument(
          "the input {} does not suit the weight {}. Give them as [batch, channels, spatial...] and [channels, filters "
          "/ group, kernel...].",
          input, weight);
    }
    if (weight[0].is_constant() && weight[0].value() % attributes_.groups != 0) {
      invalid_argument("the weight {} has {} channels, which do not divide into {} groups. Check attribute 'group'.",
                       weight, weight[0], attributes_.groups);
    }
    return Dims{input[0], weight[1] * attributes_.groups} +
           attributes_.window.transposed_sizes(input.slice(2), weight.slice(2), output_padding_,
                                               wanted_sizes(input.size() - 2));
  }

  compute::Filter filter(const Execution& op) const {
    return {op.input(Weight).shape(), attributes_.groups, transposed_};
  }

  compute::Window window(const Execution& op) const {
    const Shape sizes = from_layout(layout_, op.input(X).shape()).slice(2);
    const Shape kernel = op.input(Weight).shape().slice(2);
    if (!transposed_) return attributes_.window.resolve(sizes, kernel);
    return attributes_.window.resolve_transposed(sizes, kernel, output_padding_, wanted_sizes(sizes.size()));
  }

  bool is_planar(const Shape& weight) const {
    return layout_ == ops::Layout::ChannelsFirst && weight.size() >= 3 &&
           compute::PlanarConvolution::suits({weight, attributes_.groups, transposed_}, attributes_.window.strides());
  }

  bool try_planar(const Execution& op) const {
    const compute::PlanarConvolution planar{filter(op),
                                            window(op),
                                            op.input(X),
                                            op.output(),
                                            op.input(Weight).data<float>(),
                                            op.has_input(Bias) ? op.input(Bias).data<float>() : nullptr};
    const auto is_finite = [](float weight) { return std::isfinite(weight); };
    if (op.input(X).size() == 0 || !compute::PlanarConvolution::fits(planar.filter, planar.window) ||
        (transposed_ && !std::ranges::all_of(op.input(Weight).span<float>(), is_finite)))
      return false;
    compute::convolve(planar, op.threads());
    return true;
  }

  void convolve(const Execution& op, const Tensor& input, const Tensor& output) const {
    const ops::ProgramOperands operands(op, kFirstOperand);
    const compute::Filter shape = filter(op);
    const compute::Window sliding = window(op);
    const auto run = [&](const float* weights, const compute::FilterProfile& profile) {
      compute::convolve({.filter = shape,
                         .window = sliding,
                         .input = input,
                         .output = output,
                         .weights = weights,
                         .profile = profile,
                         .bias = op.has_input(Bias) ? op.input(Bias).data<float>() : nullptr,
                         .program = &program_,
                         .operands = operands.list(),
                         .rotated = weights_.rotated()},
                        op.threads());
    };
    weights_.use(op, shape, run, &sliding);
  }

  void execute_float64(const Execution& op) const {
    const Tensor input = op.input(X).is_contiguous() ? op.input(X) : compute::clone(op.input(X), op.threads());
    compute::convolve_float64(filter(op), window(op), input, op.input(Weight).data<double>(),
                              op.has_input(Bias) ? op.input(Bias).data<double>() : nullptr, op.output(), op.threads());
  }

  ConvolutionAttributes attributes_;
  bool transposed_;
  ops::Layout layout_;
  Shape output_padding_, output_shape_;
  compute::Program program_;
  int64_t integer_bits_ = 0;
  FilterWeights weights_;
};

}  // namespace

void add_conv_operators(Registry& registry) {
  using enum Direction;
  using enum ops::Layout;
  const std::initializer_list<Parameter> standard{kFloats, like(0), optional(like(0))};
  const std::initializer_list<Parameter> fused{kFloat32 | kHalfFloats, like(0), optional(like(0)), repeated(like(0))};
  registry.add("Conv", since(1), standard, make<Conv, Forward, ChannelsFirst>).is(SumsProducts | Windowed);
  registry.add("ConvTranspose", since(1), standard, make<Conv, Transposed, ChannelsFirst>).is(SumsProducts | Windowed);
  registry.add(ops::kChannelsLastConv, fused, make<Conv, Forward, ChannelsLast>)
      .is(SumsProducts | Windowed | TakesEpilogue);
  registry.add(ops::kChannelsLastConvTranspose, fused, make<Conv, Transposed, ChannelsLast>)
      .is(SumsProducts | Windowed | TakesEpilogue);
}

}  // namespace ortolan::impl::cpu
