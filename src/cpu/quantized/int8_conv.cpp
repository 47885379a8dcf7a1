// ConvInteger, QLinearConv, and the 8-bit convolutions of ops/layers.h.

#include <array>
#include <cmath>

#include "compute/conv/planar.h"
#include "compute/convert/convert.h"
#include "compute/elementwise/elementwise_loop.h"
#include "cpu/linear/int8_format.h"
#include "cpu/linear/shape_rules.h"
#include "cpu/support/window_attributes.h"
#include "ops/program.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

using namespace ops::layer;

class Int8Conv : public Kernel {
 public:
  /// A standard operator, which has its inputs in this order.
  Int8Conv(NodeInfo& node, std::span<const Input> order)
      : Kernel({.strided = {X}}),
        attributes_(node),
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

  void prepare(Preparation& op) override { format_.prepare(op); }

  void execute(Execution& op) const override {
    with_channels_last(op, layout_, [&](const Tensor& input, const Tensor& output) {
      const compute::Window window = attributes_.window.resolve(input.shape().slice(1, input.rank() - 1),
                                                                op.input(format_.at[Weight]).shape().slice(2));
      compute::EpilogueOperands operands(output.shape(), op.threads());
      for (size_t i = first_operand_; i < op.input_count(); ++i) operands.add(op.input(i));
      compute::Product product = format_.start_product(op, output);
      product.epilogue.program = &program_;
      product.epilogue.operands = operands.list();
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

 protected:
  ConvolutionAttributes attributes_;

 private:
  ops::Layout layout_ = ops::Layout::ChannelsFirst;
  compute::Program program_;
  size_t first_operand_;
  Int8Format format_;
};

/// Bytes of few channels fill no vector. As floats they run across the pixels, and short sums stay exact.
class ConvInteger final : public Int8Conv {
 public:
  explicit ConvInteger(NodeInfo& node) : Int8Conv(node, kIntegerOrder) {}

  void prepare(Preparation& op) override {
    if (op.constant(1) != nullptr && !suits_floats(op.constant(1)->shape())) Int8Conv::prepare(op);
  }

  void execute(Execution& op) const override {
    if (!suits_floats(op.input(1).shape()) || !try_in_floats(op)) Int8Conv::execute(op);
  }

 private:
  bool suits_floats(const Shape& weight) const {
    constexpr int64_t kLongestSum = 1024;
    return weight.size() >= 3 && element_count(weight.slice(1)) <= kLongestSum &&
           compute::PlanarConvolution::suits({weight, attributes_.groups, false});
  }

  static bool are_sums_exact(const Tensor& filters) {
    constexpr double kLargestWeightSum = double{1 << 24} / UINT8_MAX;
    const int64_t length = filters.size() / filters.dim(0);
    for (int64_t first = 0; first < filters.size(); first += length) {
      double sum = 0;
      for (const float weight : filters.span<float>().subspan(first, length)) sum += std::abs(weight);
      if (sum > kLargestWeightSum) return false;
    }
    return true;
  }

  /// Input 0 or 1, less its zero point, of which the weight may have one for each filter.
  static Tensor centred(const Execution& op, size_t input, const Scratch<float>& memory) {
    const Tensor wide(ElementType::Float32, op.input(input).shape(), memory.data());
    compute::convert(op.input(input), wide, op.threads());
    if (const Tensor* given = op.optional_input(input + 2); given != nullptr && wide.size() > 0) {
      const Tensor zero_point = compute::converted(*given, wide.type(), op.threads())
                                    .reshaped(Shape{given->size()} + Shape::filled(wide.rank() - 1, 1));
      compute::run(compute::Instruction{compute::Opcode::Sub, 0, 1}, std::array{&wide, &zero_point}, wide,
                   op.threads());
    }
    return wide;
  }

  bool try_in_floats(const Execution& op) const {
    const Shape& shape = op.input(1).shape();
    const Scratch<float> weights(op.input(1).size());
    if (!are_sums_exact(centred(op, 1, weights))) return false;
    const Scratch<float> pixels(op.input(0).size());
    const Tensor input = centred(op, 0, pixels);
    const Tensor sums(ElementType::Float32, op.output().shape(), op.output().data());
    if (!compute::try_convolve({{shape, attributes_.groups, false},
                                attributes_.window.resolve(input.shape().slice(2), shape.slice(2)),
                                input,
                                sums,
                                weights.data()},
                               op.threads())) {
      return false;
    }
    compute::map_each<int32_t, float>({&sums}, op.output(), op.threads(), 1, [](float sum) { return sum; });
    return true;
  }
};

}  // namespace

void add_int8_conv_operators(Registry& registry) {
  using compute::kBytes;
  using enum ops::Layout;
  registry.add("ConvInteger", since(10), {kBytes, kBytes, optional(like(0)), optional(like(1))}, make<ConvInteger>)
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
