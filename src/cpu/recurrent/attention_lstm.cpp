// AttnLSTM: an LSTM that also takes in, at each step, what its last state found in a memory by Bahdanau's attention.
// That is a function of the state alone, so it is simply part of the recurrence.

#include <cmath>

#include "base/check_cancelled.h"
#include "compute/copy/copy.h"
#include "compute/matrix/matrix.h"
#include "compute/reduce/softmax.h"
#include "cpu/recurrent/layer.h"
#include "memory/scratch.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

using namespace recurrent_input;

constexpr uint8_t kQueryWeight = 8, kKeyWeight = 9, kScoreWeight = 10, kMemory = 11, kMemoryLengths = 12,
                  kOutputWeight = 13;

template <class T>
Tensor matrix_at(const T* data, int64_t rows, int64_t columns) {
  return {kElementType<T>, {rows, columns}, data};
}

/// `to += a * b`, for a contiguous `to`.
template <class T>
void add_product(const Tensor& a, const Tensor& b, T* to, const Threads& threads) {
  const Scratch<T> product(checked_multiply(a.dim(0), b.dim(1)));
  compute::matmul(a, b, matrix_at(product.data(), a.dim(0), b.dim(1)), threads);
  for (int64_t i = 0; i < product.size(); ++i) to[i] += product[i];
}

/// Sets a product of the gates to its bias, plus its rows times `weights`, which are [gates, features].
template <class T>
void multiply(const GateProduct<T>& product, const Tensor& weights) {
  const Tensor result = matrix_at(product.c, product.rows, weights.dim(0));
  product.bias != nullptr ? compute::copy(matrix_at(product.bias, 1, weights.dim(0)), result, product.threads)
                          : compute::fill_zero(result, product.threads);
  add_product(matrix_at(product.a, product.rows, weights.dim(1)), weights.permuted({1, 0}), product.c, product.threads);
}

/// The attention of one call, in all its directions.
template <class T>
class MemoryAttention {
 public:
  explicit MemoryAttention(const Execution& op)
      : op_(op),
        memory_(op.input(kMemory)),
        key_shape_{op.input(kKeyWeight).dim(0), memory_.dim(0), memory_.dim(1), op.input(kKeyWeight).dim(2)},
        keys_(element_count(key_shape_)) {
    for (int64_t direction = 0; direction < key_shape_[0]; ++direction) {
      compute::matmul(memory_, op.input(kKeyWeight).selected(0, direction), keys(direction), op.threads());
    }
  }

  /// Adds what the states of the whole batch attend to, times `weights`, to their product with R.
  void add_to(const GateProduct<T>& product, const Tensor& weights) const {
    const int64_t direction = product.matrix;
    const Tensor states = matrix_at(product.a, product.rows, op_.input(kR).dim(2));
    const Scratch<T> context_data(checked_multiply(product.rows, memory_.dim(2)));
    const Tensor contexts = matrix_at(context_data.data(), product.rows, memory_.dim(2));
    attend(direction, states, contexts, product.threads);
    if (!op_.has_input(kOutputWeight)) return add_product(contexts, weights, product.c, product.threads);

    // A layer maps the state and the context, side by side, to what the gates take.
    const Tensor layer = op_.input(kOutputWeight).selected(0, direction);
    const Scratch<T> mapped_data(checked_multiply(product.rows, layer.dim(1)));
    const Tensor mapped = matrix_at(mapped_data.data(), product.rows, layer.dim(1));
    compute::matmul(states, layer.sliced(0, 0, states.dim(1)), mapped, product.threads);
    add_product(contexts, layer.sliced(0, states.dim(1), contexts.dim(1)), mapped_data.data(), product.threads);
    add_product(mapped, weights, product.c, product.threads);
  }

 private:
  Tensor keys(int64_t direction) const {
    return Tensor(kElementType<T>, key_shape_, keys_.data()).selected(0, direction);
  }

  /// A sample's context is the mean of its memory, weighted by the softmax of `v · tanh(key + query)`.
  void attend(int64_t direction, const Tensor& states, const Tensor& contexts, const Threads& threads) const {
    const int64_t depth = key_shape_.back();
    const Scratch<T> queries(checked_multiply(states.dim(0), depth));
    compute::matmul(states, op_.input(kQueryWeight).selected(0, direction),
                    matrix_at(queries.data(), states.dim(0), depth), threads);
    const T* v = op_.input(kScoreWeight).data<T>() + direction * depth;
    for (int64_t sample = 0; sample < states.dim(0); ++sample) {
      const T* key = keys(direction).selected(0, sample).template data<T>();
      const T* query = queries.data() + sample * depth;
      const Scratch<T> scores(op_.has_input(kMemoryLengths) ? op_.input(kMemoryLengths).integer_at(sample)
                                                            : memory_.dim(1));
      for_each_cancellably(scores.size(), 32 * depth, [&](int64_t step) {
        scores[step] = 0;
        for (int64_t i = 0; i < depth; ++i) scores[step] += v[i] * std::tanh(key[step * depth + i] + query[i]);
      });
      const Tensor shares = matrix_at(scores.data(), 1, scores.size());
      compute::softmax(shares, 1, 2, compute::SoftmaxForm::Probabilities, shares, threads);
      compute::matmul(shares, memory_.selected(0, sample).sliced(0, 0, scores.size()), contexts.sliced(0, sample, 1),
                      threads);
    }
  }

  const Execution& op_;
  const Tensor& memory_;
  /// [directions, batch, steps of the memory, depth].
  Shape key_shape_;
  Scratch<T> keys_;
};

class AttentionLstm final : public Kernel {
 public:
  explicit AttentionLstm(NodeInfo& node)
      : Kernel({.computes_in_float32 = true}), layer_(node, CellKind::Lstm, RecurrentLayer::WeightOrder::GatesFirst) {}

  void infer(Inference& op) const override {
    op.expect_rank(kMemory, 3, "[batch, steps, features]");
    op.expect_rank(kScoreWeight, 2, "[directions, attention size]");
    const Dims& memory = op.input(kMemory).dims;
    const bool has_layer = op.has_input(kOutputWeight);
    if (has_layer) op.expect_rank(kOutputWeight, 3, "[directions, hidden_size + features, outputs]");
    const Dim found = has_layer ? op.input(kOutputWeight).dim(2) : memory[2];
    const auto [batch, hidden] = layer_.infer(op, found);
    const Dim directions = layer_.directions();
    const Dim depth = op.input(kScoreWeight).dim(1);
    op.expect_dims(kMemory, {batch, memory[1], memory[2]});
    op.expect_dims(kScoreWeight, {directions, depth});
    op.expect_dims(kQueryWeight, {directions, hidden, depth});
    op.expect_dims(kKeyWeight, {directions, memory[2], depth});
    if (has_layer) op.expect_dims(kOutputWeight, {directions, hidden + memory[2], found});
    if (op.has_input(kMemoryLengths)) op.expect_dims(kMemoryLengths, {batch});
    check_memory_lengths(op, memory[1]);
  }

  void execute(Execution& op) const override {
    const int64_t features = op.input(kX).dim(2);
    const Tensor of_x = op.input(kW).sliced(2, 0, features);
    const Tensor of_attention = op.input(kW).sliced(2, features, op.input(kW).dim(2) - features);
    dispatch<kNativeFloats>(op.input(kX).type(), [&]<class T>() {
      const MemoryAttention<T> attention(op);
      const auto project = [&](const GateProduct<T>& product) { multiply(product, of_x.selected(0, product.matrix)); };
      const auto recur = [&](const GateProduct<T>& product) {
        multiply(product, op.input(kR).selected(0, product.matrix));
        if (product.step > 0) attention.add_to(product, of_attention.selected(0, product.matrix).permuted({1, 0}));
      };
      layer_.run<T>(op, project, recur, RecurrentLayer::Batch::Whole);
    });
  }

  int64_t multiply_adds(const Execution& op) const override { return RecurrentLayer::multiply_adds(op); }

 private:
  static void check_memory_lengths(const Inference& op, Dim steps) {
    if (steps.is(0)) invalid_argument("'{}' has no steps to attend to. Give it at least one.", op.input_name(kMemory));
    const Tensor* lengths = op.contents(kMemoryLengths);
    for (int64_t i = 0; lengths != nullptr && i < lengths->size(); ++i) {
      if (lengths->integer_at(i) > 0 && !known_less(steps, lengths->integer_at(i))) continue;
      invalid_argument("{}[{}] is {}, but '{}' has {} steps. Valid lengths are 1..{}.", op.input_name(kMemoryLengths),
                       i, lengths->integer_at(i), op.input_name(kMemory), steps, steps);
    }
  }

  RecurrentLayer layer_;
};

}  // namespace

void add_attention_lstm_operators(Registry& registry) {
  constexpr Parameter kSame = like(0);
  constexpr Parameter kOptional = optional(like(0));
  constexpr Parameter kLengthList = optional(TypeSet(ElementType::Int32));
  registry
      .add(kMicrosoftDomain, "AttnLSTM", since(1),
           {kFloats, kSame, kSame, kOptional, kLengthList, kOptional, kOptional, kOptional, kSame, kSame, kSame, kSame,
            kLengthList, kOptional},
           make<AttentionLstm>, 3)
      .is(SumsProducts);
}

}  // namespace ortolan::impl::cpu
