#include <algorithm>

#include "base/check_cancelled.h"
#include "compute/attention/linear.h"
#include "compute/float_mode.h"
#include "cpu/nn/heads.h"
#include "memory/scratch.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

enum Input : uint8_t { Q, K, V, PastState, Decay, Rate };
enum Output : uint8_t { Y, PresentState, States };
enum class Rule : uint8_t { Linear, Gated, Delta, GatedDelta };
enum class Dialect : uint8_t { Standard, Microsoft };

/// Whether the update rule reads the input.
bool rule_reads(NodeInfo& node, Dialect dialect, Input input) {
  const Rule rule = node.choice("update_rule", {"linear", "gated", "delta", "gated_delta"}, Rule::GatedDelta);
  const bool is_needed = rule == Rule::GatedDelta || rule == (input == Decay ? Rule::Gated : Rule::Delta);
  if (node.has_input(input) != is_needed && (is_needed || dialect == Dialect::Standard)) {
    invalid_graph("its update_rule '{}' {} the input '{}'. {} it, or change the rule.",
                  node.text("update_rule", "gated_delta"), is_needed ? "needs" : "has no use for",
                  input == Decay ? "decay" : "beta", is_needed ? "Give" : "Remove");
  }
  return is_needed;
}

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
      : Kernel({.computes_in_float32 = true}),
        query_heads_(required_head_count(node, "q_num_heads")),
        state_heads_(required_head_count(node, "kv_num_heads")),
        scale_(node.number("scale", 0)),
        decays_(rule_reads(node, dialect, Decay)),
        has_rate_(rule_reads(node, dialect, Rate)) {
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
    if (decays_) check_per_token(op, Decay, q, state_heads_, q.size * state_heads_);
    if (has_rate_) check_per_token(op, Rate, q, state_heads_, 1);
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
    if (!op.has_input(PastState)) {
      std::fill_n(state, size, 0.0F);
    } else if (const float* past = op.input(PastState).data<float>() + start; past != state) {
      std::copy_n(past, size, state);
    }
    const int64_t length = op.input(Q).dim(1);
    Progress progress;
    for (int64_t token = b * length; token < (b + 1) * length; ++token) {
      progress.add(size + 64);
      compute::advance(step(op, token, head), state);
      if (!op.has_output(States)) continue;
      std::copy_n(state, size, op.output(States).mutable_data<float>() + (((token * state_heads_) + head) * size));
    }
  }

  compute::LinearAttentionStep step(const Execution& op, int64_t token, int64_t head) const {
    const auto row = [&](const Tensor& tensor) { return tensor.mutable_data<float>() + (token * tensor.dim(2)); };
    const int64_t keys = key_size(op);
    const int64_t values = value_size(op);
    const int64_t key_head = keys != 0 ? head * (op.input(K).dim(2) / keys) / state_heads_ : 0;
    const int64_t first_reader = head * query_heads_ / state_heads_;
    const int64_t readers = std::max<int64_t>(query_heads_ / state_heads_, 1);
    compute::LinearAttentionStep step{.key_size = keys,
                                      .value_size = values,
                                      .key = row(op.input(K)) + (key_head * keys),
                                      .value = row(op.input(V)) + (head * values),
                                      .queries = row(op.input(Q)) + (first_reader * keys),
                                      .readers = op.has_output(Y) ? readers : 0,
                                      .scale = scale_ != 0 ? scale_ : static_cast<float>(default_scale(keys))};
    if (op.has_output(Y)) step.outputs = row(op.output(Y)) + (head * readers * values);
    if (decays_) {
      step.decay_stride = op.input(Decay).dim(2) == state_heads_ ? 0 : 1;
      step.decay = row(op.input(Decay)) + (step.decay_stride == 0 ? head : head * keys);
    }
    if (has_rate_) step.rate = row(op.input(Rate))[op.input(Rate).dim(2) == 1 ? 0 : head];
    return step;
  }

  int64_t query_heads_;
  /// 0 where the keys tell it.
  int64_t key_heads_ = 0;
  int64_t state_heads_;
  float scale_;
  bool decays_;
  bool has_rate_;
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
