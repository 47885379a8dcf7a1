#include <algorithm>

#include "base/check_cancelled.h"
#include "compute/attention/linear.h"
#include "compute/float_mode.h"
#include "cpu/nn/heads.h"
#include "cpu/nn/update_rule.h"
#include "memory/scratch.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

enum Input : uint8_t { Q, K, V, PastState, Decay, Rate };
enum Output : uint8_t { Y, PresentState, States };
enum class Dialect : uint8_t { Standard, Microsoft };

/// Throws unless the input is [batch, length, one of the two widths].
void check_per_token(const Inference& op, Input input, const HeadDims& q, Dim width, Dim other_width) {
  op.expect_rank(input, 3, "[batch, sequence, heads]");
  const Dim found = op.input(input).dim(2);
  op.expect_dims(input, {q.batch, q.length, known_different(found, other_width) ? width : found});
}

/// In com.microsoft's form, `kv_num_heads` counts the heads of the state, and the keys' width tells their own number.
class LinearAttention final : public Kernel {
 public:
  LinearAttention(NodeInfo& node, Dialect dialect)
      : Kernel({.continues = {{PresentState, PastState}}, .computes_in_float32 = true}),
        query_heads_(required_head_count(node, "q_num_heads")),
        state_heads_(required_head_count(node, "kv_num_heads")),
        scale_(node.number("scale", 0)),
        rule_(node, Decay, dialect == Dialect::Microsoft) {
    node.ignore("chunk_size");
    if (dialect == Dialect::Standard) {
      read_standard_heads(node);
    } else if (const int64_t window = node.integer("state_window", 0); window != 0) {
      fail(ErrorCode::NotImplemented,
           "attribute 'state_window' is {}, but Ortolan takes only 0. Export the model for the CPU.", window);
    }
    check_head_groups(std::max(query_heads_, state_heads_), std::min(query_heads_, state_heads_));
  }

  void infer(Inference& op) const override {
    for (const Input input : {Q, K, V}) op.expect_rank(input, 3, "[batch, sequence, heads * size]");
    const HeadDims q = head_dims(op, Q, query_heads_);
    const Dim value_size = head_dims(op, V, state_heads_).size;
    check_keys(op, q);
    op.expect_dims(V, {q.batch, q.length, op.input(V).dim(2)});
    if (rule_.decays) check_per_token(op, Decay, q, state_heads_, q.size * state_heads_);
    if (rule_.has_rate) check_per_token(op, Rate, q, state_heads_, 1);
    const Dims state{q.batch, state_heads_, q.size, value_size};
    if (op.has_input(PastState)) op.expect_dims(PastState, state);

    const ElementType state_type = op.input(op.has_input(PastState) ? PastState : Q).type;
    op.set_output(Y, op.input(Q).type, {q.batch, q.length, value_size * std::max(query_heads_, state_heads_)});
    op.set_output(PresentState, state_type, state);
    op.set_output(States, state_type, Dims{q.batch, q.length} + state.slice(1));
  }

  void execute(Execution& op) const override {
    const int64_t cost = checked_multiply(state_size(op), op.input(Q).dim(1) + 1);
    parallel_for(op.threads(), op.input(Q).dim(0) * state_heads_, cost, [&](int64_t begin, int64_t end) {
      const compute::FlushDenormals flush;
      for (int64_t index = begin; index < end; ++index) run_head(op, index / state_heads_, index % state_heads_);
    });
  }

 private:
  void read_standard_heads(NodeInfo& node) {
    key_heads_ = state_heads_;
    if (const int64_t value_heads = optional_head_count(node, "v_num_heads"); value_heads != 0) {
      if (query_heads_ != key_heads_) {
        invalid_graph("it sets 'v_num_heads' with {} heads of queries and {} of keys. Make those two equal.",
                      query_heads_, key_heads_);
      }
      state_heads_ = value_heads;
    }
    check_head_groups(query_heads_, key_heads_);
    check_head_groups(state_heads_, key_heads_);
  }

  void check_keys(const Inference& op, const HeadDims& q) const {
    const Dim heads = key_heads_ != 0 ? key_heads_ : max(floor_div(op.input(K).dim(2), max(q.size, 1)), 1);
    op.expect_dims(K, {q.batch, q.length, q.size * heads});
    check_head_groups(state_heads_, heads);
  }

  int64_t key_size(const Execution& op) const { return op.input(Q).dim(2) / query_heads_; }
  int64_t value_size(const Execution& op) const { return op.input(V).dim(2) / state_heads_; }
  int64_t state_size(const Execution& op) const { return checked_multiply(key_size(op), value_size(op)); }

  void run_head(const Execution& op, int64_t b, int64_t head) const {
    const int64_t size = state_size(op);
    const int64_t start = ((b * state_heads_) + head) * size;
    const Scratch<float> own(op.has_output(PresentState) ? 0 : size);
    float* const state =
        op.has_output(PresentState) ? op.output(PresentState).mutable_data<float>() + start : own.data();
    const float* past = op.has_input(PastState) ? op.input(PastState).data<float>() + start : nullptr;
    const compute::LinearAttention sequence = head_of(op, b, head);
    if (!op.has_output(States) || sequence.tokens == 0) return compute::advance(sequence, past, state);
    for_each_cancellably(sequence.tokens, size + 64, [&](int64_t token) {
      compute::advance(sequence.sliced(token, 1), token == 0 ? past : state, state);
      const int64_t index = (((b * sequence.tokens) + token) * state_heads_) + head;
      std::copy_n(state, size, op.output(States).mutable_data<float>() + (index * size));
    });
  }

  compute::LinearAttention head_of(const Execution& op, int64_t b, int64_t head) const {
    const int64_t length = op.input(Q).dim(1);
    const int64_t keys = key_size(op);
    const int64_t values = value_size(op);
    if (length == 0) return {.key_size = keys, .value_size = values};
    const auto rows = [&](Input input, int64_t column) {
      const Tensor& x = op.input(input);
      return compute::TokenRows<const float>{x.data<float>() + (b * length * x.dim(2)) + column, x.dim(2)};
    };
    const int64_t key_head = keys != 0 ? head * (op.input(K).dim(2) / keys) / state_heads_ : 0;
    compute::LinearAttention sequence{.tokens = length,
                                      .key_size = keys,
                                      .value_size = values,
                                      .keys = rows(K, key_head * keys),
                                      .values = rows(V, head * values),
                                      .queries = rows(Q, head * query_heads_ / state_heads_ * keys),
                                      .readers = std::max<int64_t>(query_heads_ / state_heads_, 1),
                                      .scale = scale_ != 0 ? scale_ : static_cast<float>(default_scale(keys))};
    if (const Tensor* y = op.optional_output(Y)) {
      sequence.outputs = {y->mutable_data<float>() + (b * length * y->dim(2)) + (head * sequence.readers * values),
                          y->dim(2)};
    }
    if (rule_.decays) {
      sequence.decays_by_key = op.input(Decay).dim(2) != state_heads_;
      sequence.decays = rows(Decay, sequence.decays_by_key ? head * keys : head);
    }
    if (rule_.has_rate) sequence.rates = rows(Rate, op.input(Rate).dim(2) == 1 ? 0 : head);
    return sequence;
  }

  int64_t query_heads_;
  /// 0 where the keys tell it.
  int64_t key_heads_ = 0;
  int64_t state_heads_;
  float scale_;
  UpdateRule rule_;
};

}  // namespace

void add_linear_attention_operators(Registry& registry) {
  constexpr TypeSet kTypes = kFloat32 | kHalfFloats;
  registry.add("LinearAttention", since(27),
               {kTypes, like(Q), like(Q), optional(kTypes), optional(like(Q)), optional(like(Q))},
               make<LinearAttention, Dialect::Standard>, outputs(2, 1));
  registry.add(kMicrosoftDomain, "LinearAttention", since(1),
               {kTypes, like(Q), like(Q), optional(kTypes), optional(like(Q)), optional(like(Q))},
               make<LinearAttention, Dialect::Microsoft>, outputs(2));
}

}  // namespace ortolan::impl::cpu
