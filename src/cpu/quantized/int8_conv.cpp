// ConvInteger, QLinearConv, and the 8-bit convolutions of ops/layers.h.

#include <algorithm>
#include <functional>
#include <numeric>

#include "compute/conv/planar_bytes.h"
#include "cpu/linear/int8_format.h"
#include "cpu/linear/shape_rules.h"
#include "cpu/support/window_attributes.h"
#include "ops/program.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

using namespace ops::layer;

class Int8Conv final : public Kernel {
 public:
  /// A standard operator, which has its inputs in this order.
  Int8Conv(NodeInfo& node, std::span<const Input> order)
      : Kernel({.strided = {X}}),
        attributes_(node),
        is_integer_conv_(std::ranges::count(order, XScale) == 0),
        first_operand_(node.input_count()),
        format_(LayerInputs(order), true, attributes_.groups) {}

  Int8Conv(NodeInfo& node, ops::Layout layout)
      : Kernel({.strided = {X}}),
        attributes_(node),
        layout_(layout),
        program_(ops::read_program(node)),
        first_operand_(node.input_count() - (program_.operand_count - 1)),
        format_({0, first_operand_ - 1}, true, attributes_.groups) {}

  void infer(Inference& op) const override {
    expect_image(op, X);
    const Dims dims =
        attributes_.output_dims(from_layout(layout_, op.input(X).dims), op.input(format_.at[Weight]).dims);
    const Dims result = to_layout(layout_, dims);
    format_.infer(op, 0, result, dims[1]);
    for (size_t i = first_operand_; i < op.input_count(); ++i) expect_broadcast_to(op, i, result);
  }

  void prepare(Preparation& op) override {
    const Constant* weight = op.constant(format_.at[Weight]);
    if (weight != nullptr && !suits_planar(weight->shape())) format_.prepare(op);
  }

  void execute(Execution& op) const override {
    const Shape& weight = op.input(format_.at[Weight]).shape();
    const compute::Filter filter(weight, attributes_.groups, false);
    const compute::Window window =
        attributes_.window.resolve(from_layout(layout_, op.input(X).shape()).slice(2), weight.slice(2));
    const bool is_planar = suits_planar(weight) && compute::PlanarConvolution::fits(filter, window);
    const auto convolve_planar = [&](const Tensor& input, const auto* output) {
      compute::convolve({filter, window, input, format_.x_zero_point(op), op.input(format_.at[Weight]),
                         op.optional_input(format_.at[WeightZero]), output},
                        op.threads());
    };
    if (is_planar && is_integer_conv_) return convolve_planar(op.input(X), &op.output());
    with_channels_last(op, layout_, [&](const Tensor& input, const Tensor& output) {
      compute::EpilogueOperands operands(output.shape(), op.threads());
      for (size_t i = first_operand_; i < op.input_count(); ++i) operands.add(op.input(i));
      compute::Product product = format_.start_product(op, output);
      product.epilogue.program = &program_;
      product.epilogue.operands = operands.list();
      if (is_planar) {
        const Tensor planes = input.strided(ops::channels_first(input.shape()), ops::channels_first(input.strides()));
        return format_.describe_epilogue(op, product, [&] { convolve_planar(planes, &product.epilogue); });
      }
      const compute::Rows rows{.type = input.type(),
                               .data = input.data(),
                               .count = output.size() / product.columns,
                               .channels = input.dim(-1),
                               .window = &window,
                               .groups = attributes_.groups,
                               .zero_point = format_.x_zero_point(op)};
      format_.describe(op, product, [&] { compute::multiply(rows, product, op.threads()); });
    });
  }

  int64_t multiply_adds(const Execution& op) const override {
    return op.output().size() * element_count(op.input(format_.at[Weight]).shape().slice(1));
  }

 private:
  /// Bytes of few channels fill vectors only across the pixels.
  bool suits_planar(const Shape& weight) const {
    constexpr int64_t kFewChannels = 8;
    constexpr double kMostPixelsPerStep = 4;
    if (weight.size() < 3) return false;
    const compute::Filter filter(weight, attributes_.groups, false);
    const Shape& strides = attributes_.window.strides();
    if (filter.is_depthwise() && filter.groups > 2 * kFewChannels) return false;
    if (!compute::PlanarConvolution::suits(filter, strides)) return false;
    if (is_integer_conv_) return true;
    // The other operators have their images transposed on the way, with all the pixels that a stride passes over.
    const double spread = std::accumulate(strides.begin(), strides.end(), 1.0, std::multiplies());
    if (spread > kMostPixelsPerStep) return false;
    if (std::max(filter.all_inputs(), filter.all_outputs()) <= kFewChannels) return true;
    return filter.inputs > 1 && filter.outputs < kFewChannels &&
           (filter.groups > 1 || (filter.taps > 1 && spread == 1));
  }

  ConvolutionAttributes attributes_;
  ops::Layout layout_ = ops::Layout::ChannelsFirst;
  /// Whether it is the operator ConvInteger, whose output is the sums themselves.
  bool is_integer_conv_ = false;
  compute::Program program_;
  size_t first_operand_;
  Int8Format format_;
};

}  // namespace

void add_int8_conv_operators(Registry& registry) {
  using compute::kBytes;
  using enum ops::Layout;
  registry
      .add("ConvInteger", since(10), {kBytes, kBytes, optional(like(0)), optional(like(1))},
           make<Int8Conv, kIntegerOrder>)
      .is(Windowed);
  registry
      .add("QLinearConv", since(10),
           {kBytes, kFloat32, like(0), kBytes, kFloat32, like(3), kFloat32, kBytes,
            optional(TypeSet(ElementType::Int32))},
           make<Int8Conv, kQLinearOrder>)
      .is(Windowed);
  constexpr unsigned kFused = SumsProducts | Windowed | TakesEpilogue;
  registry.add(ops::kInt8Conv, {kBytes, kAnyInputs}, make<Int8Conv, ChannelsFirst>).is(kFused);
  registry.add(ops::kChannelsLastInt8Conv, {kBytes, kAnyInputs}, make<Int8Conv, ChannelsLast>).is(kFused);
}

}  // namespace ortolan::impl::cpu
