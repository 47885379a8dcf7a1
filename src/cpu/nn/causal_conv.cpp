// A depthwise convolution along time, which carries its last samples from one call to the next.

#include <algorithm>

#include "base/check_cancelled.h"
#include "compute/copy/copy.h"
#include "compute/elementwise/program.h"
#include "cpu/nn/ragged_batch.h"
#include "memory/scratch.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

enum Output : uint8_t { Y, PresentState, Updates };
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

/// Contiguous, with a row for each channel of each sequence. All but `x` may be null, and `present` may be `past`.
struct Signals {
  int64_t sequences;
  int64_t length;
  const float* x;
  const float* past;
  float* y;
  float* present;
};

class CausalConv {
 public:
  CausalConv(NodeInfo& node, size_t weight, size_t bias)
      : weight_(weight), bias_(bias), dilation_(node.integer("dilation", 1)) {
    if (dilation_ < 1)
      invalid_graph("attribute 'dilation' is {}, but is the distance between taps. Make it positive.", dilation_);
    if (node.choice("activation", {"none", "silu", "swish"}, Activation::None) != Activation::None) {
      activation_.instructions.push_back({.opcode = compute::Opcode::Swish, .alpha = 1});
    }
  }

  /// Checks the weights, and returns the shape of the state.
  Dims state_dims(const Inference& op, Dim batch, Dim channels) const {
    op.expect_rank(weight_, 3, "[channels, 1, taps]");
    const Dim taps = op.input(weight_).dim(2);
    op.expect_dims(weight_, {channels, 1, taps.is(0) ? 1 : taps});
    if (op.has_input(bias_)) op.expect_dims(bias_, {channels});
    return {batch, channels, (taps - 1) * dilation_};
  }

  void run(const Execution& op, const Signals& signals) const {
    const Tensor& weight = op.input(weight_);
    const int64_t channels = weight.dim(0);
    const Filters filters{weight.data<float>(), op.has_input(bias_) ? op.input(bias_).data<float>() : nullptr,
                          weight.dim(2)};
    const bool is_one_step = signals.length == 1 && dilation_ == 1 && filters.taps > 1 && signals.past != nullptr &&
                             signals.y != nullptr && signals.present != nullptr;
    const int64_t cost = checked_multiply(filters.taps, signals.length + (is_one_step ? 4 : 16));
    parallel_for(op.threads(), signals.sequences * channels, cost, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin, channel = begin % channels; row < end; row += channels - channel, channel = 0) {
        const int64_t count = std::min(end - row, channels - channel);
        if (is_one_step) {
          step_rows(signals, row, filters.from(channel), count);
        } else {
          for (int64_t i = 0; i < count; ++i) run_row(signals, row + i, filters.from(channel + i));
        }
      }
      if (signals.y == nullptr || activation_.instructions.empty()) return;
      float* const y = signals.y + (begin * signals.length);
      const compute::Operand sums{y, 0, 1};
      compute::run(activation_, std::span(&sums, 1), 1, (end - begin) * signals.length, y, 0);
    });
  }

 private:
  struct Filters {
    const float* weights;
    const float* biases;
    int64_t taps;

    Filters from(int64_t channel) const {
      return {weights + (channel * taps), biases != nullptr ? biases + channel : nullptr, taps};
    }
    float bias(int64_t channel) const { return biases != nullptr ? biases[channel] : 0; }
  };

  void run_row(const Signals& signals, int64_t row, const Filters& filter) const {
    const int64_t length = signals.length;
    const int64_t history = (filter.taps - 1) * dilation_;
    const Samples samples{signals.past != nullptr ? signals.past + (row * history) : nullptr, history,
                          signals.x + (row * length), length};
    if (signals.y != nullptr) {
      const auto sum_taps = filter.taps * length > kWorkBetweenChecks ? convolve<true> : convolve<false>;
      sum_taps(samples, std::span(filter.weights, filter.taps), dilation_, filter.bias(0), signals.y + (row * length));
    }
    if (signals.present == nullptr) return;
    for (int64_t i = 0; i < history; ++i) signals.present[(row * history) + i] = samples[length + i];
  }

  /// Decoding has one new sample in each of thousands of rows, so it sums and shifts in one short loop.
  static void step_rows(const Signals& signals, int64_t first, Filters filters, int64_t count) {
    const int64_t history = filters.taps - 1;
    const float* past = signals.past + (first * history);
    float* present = signals.present + (first * history);
    const float* weights = filters.weights;
    for (int64_t i = 0; i < count; ++i, past += history, present += history, weights += filters.taps) {
      const float fresh = signals.x[first + i];
      float sum = filters.bias(i) + (weights[0] * past[0]);
      for (int64_t j = 1; j < history; ++j) {
        sum += weights[j] * past[j];
        present[j - 1] = past[j];
      }
      present[history - 1] = fresh;
      signals.y[first + i] = sum + (weights[history] * fresh);
    }
  }

  size_t weight_;
  size_t bias_;
  int64_t dilation_;
  compute::Program activation_;
};

float* data_of(const Tensor* tensor) { return tensor != nullptr ? tensor->mutable_data<float>() : nullptr; }

class CausalConvWithState final : public Kernel {
 public:
  enum Input : uint8_t { X, Weight, Bias, PastState };

  explicit CausalConvWithState(NodeInfo& node)
      : Kernel({.continues = {{PresentState, PastState}}, .computes_in_float32 = true}), conv_(node, Weight, Bias) {}

  void infer(Inference& op) const override {
    op.expect_rank(X, 3, "[batch, channels, length]");
    const Fact& x = op.input(X);
    const Dims state = conv_.state_dims(op, x.dim(0), x.dim(1));
    if (op.has_input(PastState)) op.expect_dims(PastState, state);
    op.set_output(Y, x.type, x.dims);
    op.set_output(PresentState, x.type, state);
  }

  void execute(Execution& op) const override {
    const Tensor& x = op.input(X);
    conv_.run(op, {x.dim(0), x.dim(2), x.data<float>(), data_of(op.optional_input(PastState)),
                   data_of(op.optional_output(Y)), data_of(op.optional_output(PresentState))});
  }

 private:
  CausalConv conv_;
};

/// com.microsoft's form for a ragged batch, which has its channels last.
class VarlenCausalConvWithState final : public Kernel {
 public:
  enum Input : uint8_t { X, Weight, Offsets, Bias, PastState, CaptureCounts, WeightChanges, PreviousMask };

  explicit VarlenCausalConvWithState(NodeInfo& node)
      : Kernel({.continues = {{PresentState, PastState}}, .computes_in_float32 = true}),
        conv_(node, Weight, Bias),
        capture_(node, CaptureCounts) {
    if (node.has_input(WeightChanges) || node.has_input(PreviousMask)) {
      fail(ErrorCode::NotImplemented, "it has kernel_delta or previous_mask, which are for CUDA. Export for the CPU.");
    }
    // These describe kernel_delta.
    node.ignore("delta_offset");
    node.ignore("group_size");
  }

  void infer(Inference& op) const override {
    op.expect_rank(X, 2, "[tokens, channels]");
    const Fact& x = op.input(X);
    const Dim batch = check_offsets(op, Offsets, x.dim(0));
    const Dims state = conv_.state_dims(op, batch, x.dim(1));
    op.expect_dims(PastState, state);
    capture_.check(op, batch);
    op.set_output(Y, x.type, x.dims);
    op.set_output(PresentState, x.type, state);
    op.set_output(Updates, x.type, {batch, capture_.capacity(), x.dim(1)});
  }

  void execute(Execution& op) const override {
    if (op.has_output(Updates)) compute::fill_zero(op.output(Updates), op.threads());
    for_each_cancellably(op.input(PastState).dim(0), 1024, [&](int64_t b) { run_sequence(op, b); });
  }

 private:
  void run_sequence(const Execution& op, int64_t b) const {
    const auto [first, length] = sequence_at(op.input(Offsets), b);
    const Tensor x = op.input(X).sliced(0, first, length);
    const Scratch<float> samples(x.size());
    const Scratch<float> sums(x.size());
    const auto channels_last = [&](const Scratch<float>& rows) {
      return Tensor(ElementType::Float32, {x.dim(1), x.dim(0)}, rows.data()).permuted({1, 0});
    };
    const auto state_in = [&](const Tensor* states) {
      return states != nullptr ? states->selected(0, b).mutable_data<float>() : nullptr;
    };
    compute::copy(x, channels_last(samples), op.threads());
    conv_.run(op, {1, length, samples.data(), state_in(&op.input(PastState)), sums.data(),
                   state_in(op.optional_output(PresentState))});
    if (op.has_output(Y)) compute::copy(channels_last(sums), op.output(Y).sliced(0, first, length), op.threads());
    if (const int64_t count = capture_.count(op, b, length); count > 0 && op.has_output(Updates)) {
      compute::copy(x.sliced(0, 0, count), op.output(Updates).selected(0, b).sliced(0, 0, count), op.threads());
    }
  }

  CausalConv conv_;
  Capture capture_;
};

}  // namespace

void add_causal_conv_operators(Registry& registry) {
  constexpr TypeSet kTypes = kFloat32 | kHalfFloats;
  constexpr TypeSet kInt32 = ElementType::Int32;
  constexpr Parameter kOptional = optional(like(0));
  registry.add("CausalConvWithState", since(27), {kTypes, like(0), kOptional, kOptional}, make<CausalConvWithState>,
               outputs(2));
  registry.add(kMicrosoftDomain, "VarlenCausalConvWithState", since(1),
               {kTypes, like(0), kInt32, kOptional, like(0), optional(kInt32), kOptional, kOptional},
               make<VarlenCausalConvWithState>, outputs(2, 1));
}

}  // namespace ortolan::impl::cpu
