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
    const bool is_planar = suits_planar(op.input(format_.at[Weight]).shape());
    if (is_planar && is_integer_conv_ && try_planar(op, op.input(X), op.output(), nullptr)) return;
    with_channels_last(op, layout_, [&](const Tensor& input, const Tensor& output) {
      compute::EpilogueOperands operands(output.shape(), op.threads());
      for (size_t i = first_operand_; i < op.input_count(); ++i) operands.add(op.input(i));
      compute::Product product = format_.start_product(op, output);
      product.epilogue.program = &program_;
      product.epilogue.operands = operands.list();
      if (is_planar && !is_integer_conv_ && try_planar(op, input, output.shape(), product)) return;
      const compute::Window sliding = window(op);
      const compute::Rows rows{.type = input.type(),
                               .data = input.data(),
                               .count = output.size() / product.columns,
                               .channels = input.dim(-1),
                               .window = &sliding,
                               .groups = attributes_.groups,
                               .zero_point = format_.x_zero_point(op)};
      format_.describe(op, product, [&] { compute::multiply(rows, product, op.threads()); });
    });
  }

  int64_t multiply_adds(const Execution& op) const override {
    return op.output().size() * element_count(op.input(format_.at[Weight]).shape().slice(1));
  }

 private:
  compute::Window window(const Execution& op) const {
    return attributes_.window.resolve(from_layout(layout_, op.input(X).shape()).slice(2),
                                      op.input(format_.at[Weight]).shape().slice(2));
  }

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
    // Any other has its images transposed on the way, with all the pixels that a stride passes over.
    const double spread = std::accumulate(strides.begin(), strides.end(), 1.0, std::multiplies());
    if (spread > kMostPixelsPerStep) return false;
    if (std::max(filter.all_inputs(), filter.all_outputs()) <= kFewChannels) return true;
    return filter.inputs > 1 && filter.outputs < kFewChannels &&
           (filter.groups > 1 || (filter.taps > 1 && spread == 1));
  }

  /// For images that have their channels first.
  bool try_planar(const Execution& op, const Tensor& input, const Tensor& sums, const int32_t* bias) const {
    const Tensor& weight = op.input(format_.at[Weight]);
    return compute::try_convolve({.filter = {weight.shape(), attributes_.groups, false},
                                  .window = window(op),
                                  .input = input,
                                  .input_zero_point = format_.x_zero_point(op),
                                  .weight = weight,
                                  .weight_zero_points = op.optional_input(format_.at[WeightZero]),
                                  .bias = bias,
                                  .sums = sums},
                                 op.threads());
  }

  /// The same through the product's epilogue, for images that have their channels last.
  bool try_planar(const Execution& op, const Tensor& input, const Shape& output, compute::Product product) const {
    const auto channels_first = [](const Tensor& image) {
      return image.strided(ops::channels_first(image.shape()), ops::channels_first(image.strides()));
    };
    const Scratch<int32_t> sums(element_count(output));
    const int64_t columns = product.columns;
    bool is_done = false;
    format_.describe_epilogue(op, product, [&] {
      is_done = try_planar(op, channels_first(input), channels_first({ElementType::Int32, output, sums.data()}),
                           product.epilogue.integer_bias);
      parallel_for(op.threads(), is_done ? sums.size() / columns : 0, 2 * columns, [&](int64_t begin, int64_t end) {
        product.epilogue.finish(&sums[begin * columns], columns, {begin, end}, {0, columns});
      });
    });
    return is_done;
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
