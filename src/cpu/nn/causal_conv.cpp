#include <algorithm>

#include "base/check_cancelled.h"
#include "compute/elementwise/program.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

enum Input : uint8_t { X, Weight, Bias, PastState };
enum Output : uint8_t { Y, PresentState };
enum class Activation : uint8_t { None, Silu, Swish };

/// One channel's samples: `history` from the past, or zeros without one, and then `length` new ones.
struct Samples {
  const float* past;
  int64_t history;
  const float* fresh;
  int64_t length;

  float operator[](int64_t index) const {
    if (index >= history) return fresh[index - history];
    return past != nullptr ? past[index] : 0;
  }
};

template <bool IsLong>
void convolve(const Samples& samples, std::span<const float> taps, int64_t dilation, float bias, float* y) {
  const int64_t reaching_back = std::min(samples.history, samples.length);
  for (int64_t t = 0; t < reaching_back; ++t) {
    if (IsLong) check_cancelled();
    float sum = bias;
    for (int64_t j = 0; j < std::ssize(taps); ++j) sum += taps[j] * samples[t + (j * dilation)];
    y[t] = sum;
  }
  const int64_t rest = samples.length - reaching_back;
  float* const sums = y + reaching_back;
  std::fill_n(sums, rest, bias);
  for (int64_t j = 0; rest > 0 && j < std::ssize(taps); ++j) {
    if (IsLong) check_cancelled();
    const float tap = taps[j];
    const float* from = samples.fresh + (j * dilation);
    for (int64_t t = 0; t < rest; ++t) sums[t] += tap * from[t];
  }
}

class CausalConvWithState final : public Kernel {
 public:
  explicit CausalConvWithState(NodeInfo& node)
      : Kernel({.computes_in_float32 = true}), dilation_(node.integer("dilation", 1)) {
    if (dilation_ < 1)
      invalid_graph("attribute 'dilation' is {}, but is the distance between taps. Make it positive.", dilation_);
    if (node.choice("activation", {"none", "silu", "swish"}, Activation::None) != Activation::None) {
      activation_.instructions.push_back({.opcode = compute::Opcode::Swish, .alpha = 1});
    }
  }

  void infer(Inference& op) const override {
    op.expect_rank(X, 3, "[batch, channels, length]");
    op.expect_rank(Weight, 3, "[channels, 1, taps]");
    const Fact& x = op.input(X);
    const Dim taps = op.input(Weight).dim(2);
    op.expect_dims(Weight, {x.dim(1), 1, taps.is(0) ? 1 : taps});
    if (op.has_input(Bias)) op.expect_dims(Bias, {x.dim(1)});
    const Dims state{x.dim(0), x.dim(1), (taps - 1) * dilation_};
    if (op.has_input(PastState)) op.expect_dims(PastState, state);
    op.set_output(Y, x.type, x.dims);
    op.set_output(PresentState, x.type, state);
  }

  void execute(Execution& op) const override {
    const Tensor& x = op.input(X);
    const int64_t cost = checked_multiply(op.input(Weight).dim(2), x.dim(2) + 16);
    parallel_for(op.threads(), x.dim(0) * x.dim(1), cost, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) run_row(op, row);
      if (!op.has_output(Y) || activation_.instructions.empty()) return;
      float* const y = op.output(Y).mutable_data<float>() + (begin * x.dim(2));
      const compute::Operand sums{y, 0, 1};
      compute::run(activation_, std::span(&sums, 1), 1, (end - begin) * x.dim(2), y, 0);
    });
  }

 private:
  void run_row(const Execution& op, int64_t row) const {
    const int64_t channel = row % op.input(X).dim(1);
    const int64_t length = op.input(X).dim(2);
    const int64_t taps = op.input(Weight).dim(2);
    const int64_t history = (taps - 1) * dilation_;
    const Samples samples{op.has_input(PastState) ? op.input(PastState).data<float>() + (row * history) : nullptr,
                          history, op.input(X).data<float>() + (row * length), length};
    if (op.has_output(Y)) {
      const std::span<const float> weights = op.input(Weight).span<float>().subspan(channel * taps, taps);
      const float bias = op.has_input(Bias) ? op.input(Bias).data<float>()[channel] : 0;
      float* const y = op.output(Y).mutable_data<float>() + (row * length);
      taps* length > kWorkBetweenChecks ? convolve<true>(samples, weights, dilation_, bias, y)
                                        : convolve<false>(samples, weights, dilation_, bias, y);
    }
    if (!op.has_output(PresentState)) return;
    float* const state = op.output(PresentState).mutable_data<float>() + (row * history);
    for (int64_t i = 0; i < history; ++i) state[i] = samples[length + i];
  }

  int64_t dilation_;
  compute::Program activation_;
};

}  // namespace

void add_causal_conv_operators(Registry& registry) {
  registry.add("CausalConvWithState", since(27),
               {kFloat32 | kHalfFloats, like(X), optional(like(X)), optional(like(X))}, make<CausalConvWithState>,
               outputs(2));
}

}  // namespace ortolan::impl::cpu
