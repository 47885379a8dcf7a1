// ExpandedDepthwiseConv, of ops/layers.h.

#include "compute/conv/conv.h"
#include "cpu/linear/shape_rules.h"
#include "cpu/support/window_attributes.h"
#include "cpu/vision/filter_weights.h"
#include "ops/layers.h"
#include "ops/program.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

enum Input : uint8_t { X, Weight, Bias, ExpansionWeight, ExpansionBias, FirstOperand };

const float* floats_or_null(const Execution& op, Input input) {
  return op.has_input(input) ? op.input(input).data<float>() : nullptr;
}

/// The rule that makes the node has checked that the two layers fit each other.
class ExpandedDepthwiseConv final : public Kernel {
 public:
  explicit ExpandedDepthwiseConv(NodeInfo& node)
      : attributes_(node),
        program_(ops::read_program(node)),
        expansion_program_(ops::read_program(node, ops::kExpansionProgram)) {}

  void infer(Inference& op) const override {
    const Dims& expansion = op.input(ExpansionWeight).dims;
    op.expect_rank(X, 4, "[batch, height, width, channels]");
    Dims wide = op.input(X).dims;
    op.expect_dims(X, wide.slice(0, 3) + Dims{expansion[1]});
    wide.back() = expansion[0];
    for (const Input bias : {Bias, ExpansionBias}) {
      if (op.has_input(bias)) op.expect_dims(bias, {expansion[0]});
    }
    const Dims result = ops::channels_last(attributes_.output_dims(ops::channels_first(wide), op.input(Weight).dims));
    for (size_t i = FirstOperand; i < op.input_count(); ++i) expect_broadcast_to(op, i, result);
    op.set_output(0, op.input(X).type, result);
  }

  void prepare(Preparation& op) override {
    weights_.prepare(op, attributes_.groups, false);
    expansion_weights_.prepare(op, 1, false);
  }

  void execute(Execution& op) const override {
    const ops::ProgramOperands operands(op, FirstOperand);
    const Tensor& input = op.input(X);
    const compute::Filter pointwise(op.input(ExpansionWeight).shape(), 1, false);
    const compute::Filter depthwise(op.input(Weight).shape(), attributes_.groups, false);
    expansion_weights_.use(op, pointwise, [&](const float* first, const compute::FilterProfile&) {
      const compute::Expansion expansion{pointwise.inputs, pointwise.outputs, first, floats_or_null(op, ExpansionBias),
                                         &expansion_program_};
      weights_.use(op, depthwise, [&](const float* second, const compute::FilterProfile& profile) {
        compute::convolve(
            {.filter = depthwise,
             .window = attributes_.window.resolve(input.shape().slice(1, 3), op.input(Weight).shape().slice(2)),
             .input = input,
             .output = op.output(),
             .weights = second,
             .profile = profile,
             .bias = floats_or_null(op, Bias),
             .program = &program_,
             .operands = operands.list(),
             .expansion = &expansion},
            op.threads());
      });
    });
  }

  int64_t multiply_adds(const Execution& op) const override {
    return op.input(X).size() * op.output().dim(-1) +
           op.output().size() * element_count(op.input(Weight).shape().slice(2));
  }

 private:
  ConvolutionAttributes attributes_;
  compute::Program program_, expansion_program_;
  FilterWeights weights_;
  FilterWeights expansion_weights_ = FilterWeights::of_input(ExpansionWeight);
};

}  // namespace

void add_expanded_depthwise_operators(Registry& registry) {
  constexpr Parameter kBias = optional(kFloat32);
  registry.add(ops::kExpandedDepthwiseConv, {kFloat32, kFloat32, kBias, kFloat32, kBias, repeated(like(0))},
               make<ExpandedDepthwiseConv>);
}

}  // namespace ortolan::impl::cpu
