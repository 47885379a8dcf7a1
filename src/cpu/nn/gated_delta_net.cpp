// com.microsoft's GatedDeltaNet: linear attention on a batch that may be ragged, with the activations of its gates.

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "compute/attention/linear.h"
#include "compute/copy/copy.h"
#include "compute/elementwise/program.h"
#include "compute/float_mode.h"
#include "compute/reduce/normalize.h"
#include "cpu/nn/heads.h"
#include "cpu/nn/ragged_batch.h"
#include "cpu/nn/update_rule.h"
#include "memory/scratch.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

using compute::Opcode;

enum Input : uint8_t { Q, K, V, Offsets, Decay, Rate, PastState, LogSpeed, DecayBias, CaptureCounts, Captures };
enum Output : uint8_t { Y, PresentState, Updates };
enum class Gate : uint8_t { None, Softplus, Qwen, Sigmoid, Kda };
enum class RateActivation : uint8_t { None, Sigmoid };

/// Of a decay, its bias, the logarithm of its speed, and the bound of a sigmoid gate.
compute::Program decay_program(bool is_sigmoid) {
  enum Operand : uint8_t { Raw, Bias, Logarithm, Bound, Sum, Speed, First, Second };
  compute::Program program{Sum, {{Opcode::Add, Raw, Bias}, {Opcode::Exp, Logarithm}}};
  auto& steps = program.instructions;
  if (is_sigmoid) {
    steps.insert(steps.end(), {{Opcode::Mul, Speed, Sum}, {Opcode::Sigmoid, First}, {Opcode::Mul, Bound, Second}});
  } else {
    steps.insert(steps.end(), {{Opcode::Softplus, Sum}, {Opcode::Mul, Speed, First}, {Opcode::Neg, Second}});
  }
  return program;
}

struct HeadSizes {
  Dim key_heads;
  Dim key_size;
  Dim value_heads;
  Dim value_size;
};

/// Each is [tokens, heads, size] with a last stride of 1, or is empty if the rule has no use for it.
struct Tokens {
  Tensor q;
  Tensor k;
  Tensor v;
  Tensor decays;
  Tensor rates;
};

template <class Float = const float>
compute::TokenRows<Float> rows_of(const Tensor& tokens, int64_t head) {
  if (tokens.size() == 0) return {};
  return {tokens.mutable_data<float>() + (head * tokens.stride(1)), tokens.stride(0)};
}

/// Writes x / sqrt(sum(x * x) + epsilon) for each head to `to`, and returns that.
Tensor normalized(const Tensor& x, float epsilon, float* to, const Threads& threads) {
  const int64_t size = x.dim(2);
  const auto scale = static_cast<float>(default_scale(size));
  parallel_for(threads, x.dim(0) * x.dim(1), (2 * size) + 32, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const compute::NormalizedRow<float> row{.size = size,
                                              .x = rows_of(x, i % x.dim(1))[i / x.dim(1)],
                                              .scale = &scale,
                                              .run = size,
                                              .y = to + (i * size)};
      compute::normalize(row, {.epsilon = epsilon / static_cast<float>(size), .rms = true});
    }
  });
  return {ElementType::Float32, x.shape(), to};
}

/// Its state is [batch, heads, value size, key size], the transpose of LinearAttention's.
class GatedDeltaNet final : public Kernel {
 public:
  explicit GatedDeltaNet(NodeInfo& node)
      : Kernel({.continues = {{PresentState, PastState}}, .computes_in_float32 = true}),
        rule_(node, Decay, false),
        capture_(node, CaptureCounts),
        scale_(node.number("scale", 0)),
        decay_bound_(node.number("gate_lower_bound", -5)),
        normalizes_(node.flag("qk_l2_norm")),
        squashes_rate_(node.choice("beta_activation", {"none", "sigmoid"}, RateActivation::None) !=
                       RateActivation::None) {
    node.ignore("chunk_size");
    const Gate gate = node.choice("gate_activation", {"none", "softplus", "qwen", "sigmoid", "kda"}, Gate::None);
    if (gate != Gate::None) decay_program_ = decay_program(gate >= Gate::Sigmoid);
    // As in ONNX Runtime, the gate tells the family of models, and so their epsilon.
    norm_epsilon_ = gate >= Gate::Sigmoid ? 1e-6F : 1e-12F;
    if (node.has_input(LogSpeed) != activates_decay() || node.has_input(DecayBias) != activates_decay()) {
      invalid_graph("attribute 'gate_activation' is '{}'. Give both a_log and dt_bias, or for 'none' neither.",
                    node.text("gate_activation", "none"));
    }
    if (node.has_input(K) != node.has_input(V) || (!node.has_input(K) && !node.has_input(PastState))) {
      invalid_graph("it lacks keys or values. Give both, or pack them behind the queries and give initial_state.");
    }
  }

  void infer(Inference& op) const override {
    const Dims tokens = token_dims(op);
    if (op.has_input(PastState)) op.expect_rank(PastState, 4, "[batch, heads, value size, key size]");
    const auto [key_heads, key_size, heads, value_size] =
        op.has_input(K) ? separate_sizes(op, tokens) : packed_sizes(op, tokens);
    check_head_groups(heads, key_heads);
    if (key_size.is(0) || value_size.is(0) || heads.is(0)) {
      invalid_argument("its state is {} for each sequence, and so holds nothing. Export the model again.",
                       Dims{heads, value_size, key_size});
    }
    const Dim batch = batch_size(op, tokens);
    const Dims state{batch, heads, value_size, key_size};
    if (op.has_input(PastState)) op.expect_dims(PastState, state);
    const Dim decays = check_gates(op, tokens, heads, key_size);
    capture_.check(op, batch);
    if (op.has_input(Captures)) op.expect_one_element(Captures);

    op.set_output(Y, op.input(Q).type, tokens + Dims{heads, value_size});
    op.set_output(PresentState, ElementType::Float32, state);
    const Dim update_size = (heads * (decays + value_size)) + (key_heads * key_size);
    op.set_output(Updates, ElementType::Float32, {batch, update_size * capture_.capacity()});
  }

  void execute(Execution& op) const override {
    Tokens tokens = split_heads(op);
    const Scratch<float> queries(normalizes_ ? tokens.q.size() : 0);
    const Scratch<float> keys(queries.size());
    if (normalizes_) {
      tokens.q = normalized(tokens.q, norm_epsilon_, queries.data(), op.threads());
      tokens.k = normalized(tokens.k, norm_epsilon_, keys.data(), op.threads());
    }
    const Scratch<float> decays(rule_.decays && activates_decay() ? tokens.decays.size() : 0);
    if (decays.size() > 0) tokens.decays = activated_decays(op, tokens.decays, decays.data());
    const Scratch<float> rates(rule_.has_rate && squashes_rate_ ? tokens.rates.size() : 0);
    if (rates.size() > 0) {
      const Tensor squashed(ElementType::Float32, tokens.rates.shape(), rates.data());
      compute::run(compute::Instruction{Opcode::Sigmoid}, std::array{&std::as_const(tokens.rates)}, squashed,
                   op.threads());
      tokens.rates = squashed;
    }
    if (op.has_output(Updates)) compute::fill_zero(op.output(Updates), op.threads());

    const int64_t batch = batch_size(op);
    const int64_t heads = tokens.v.dim(1);
    const int64_t cost =
        element_count({tokens.k.dim(2), tokens.v.dim(2), (tokens.v.dim(0) / std::max<int64_t>(batch, 1)) + 2});
    parallel_for(op.threads(), batch * heads, cost, [&](int64_t begin, int64_t end) {
      const compute::FlushDenormals flush;
      for (int64_t index = begin; index < end; ++index) run_head(op, tokens, index / heads, index % heads);
    });
  }

 private:
  bool activates_decay() const { return !decay_program_.instructions.empty(); }

  /// [tokens] or [batch, length].
  static Dims token_dims(const Inference& op) {
    const int head_axes = op.has_input(K) ? 2 : 1;
    if (op.input(Q).rank() != head_axes + 2 || op.has_input(Offsets)) {
      op.expect_rank(Q, head_axes + 1, op.has_input(K) ? "[tokens, heads, size]" : "[tokens, queries + keys + values]");
    }
    return op.input(Q).dims.slice(0, op.input(Q).rank() - head_axes);
  }

  static HeadSizes separate_sizes(const Inference& op, const Dims& tokens) {
    const Fact& q = op.input(Q);
    op.expect_dims(K, q.dims);
    op.expect_rank(V, q.rank(), "the axes of the queries");
    const HeadSizes sizes{q.dim(-2), q.dim(-1), op.input(V).dim(-2), op.input(V).dim(-1)};
    op.expect_dims(V, tokens + Dims{sizes.value_heads, sizes.value_size});
    return sizes;
  }

  static HeadSizes packed_sizes(const Inference& op, const Dims& tokens) {
    const Fact& state = op.input(PastState);
    const Dim values = state.dim(1) * state.dim(2);
    const Dim key_heads = max(floor_div(op.input(Q).dim(-1) - values, max(state.dim(3), 1) * 2), 1);
    op.expect_dims(Q, tokens + Dims{(key_heads * state.dim(3) * 2) + values});
    return {key_heads, state.dim(3), state.dim(1), state.dim(2)};
  }

  static Dim batch_size(const Inference& op, const Dims& tokens) {
    if (op.has_input(Offsets)) return check_offsets(op, Offsets, tokens[0]);
    if (tokens.size() == 2) return tokens[0];
    if (!op.has_input(PastState)) {
      invalid_graph("nothing tells where its sequences end. Give cu_seqlens, initial_state, or an axis for the batch.");
    }
    const Dim batch = op.input(PastState).dim(0);
    if (known_different(floor_div(tokens[0], max(batch, 1)) * batch, tokens[0])) {
      invalid_argument("'{}' has {} tokens, which {} sequences cannot share evenly. Give cu_seqlens.", op.input_name(Q),
                       tokens[0], batch);
    }
    return batch;
  }

  static int64_t batch_size(const Execution& op) {
    return op.has_input(Offsets) ? op.input(Offsets).size() - 1
                                 : op.input(op.has_input(PastState) ? PastState : Q).dim(0);
  }

  /// Returns how many decays a head has for each token.
  Dim check_gates(const Inference& op, const Dims& tokens, Dim heads, Dim key_size) const {
    const bool by_key = rule_.decays && op.input(Decay).rank() == tokens.size() + 2;
    if (rule_.decays) op.expect_dims(Decay, tokens + (by_key ? Dims{heads, key_size} : Dims{heads}));
    if (rule_.has_rate) op.expect_dims(Rate, tokens + Dims{heads});
    if (activates_decay()) {
      op.expect_dims(LogSpeed, {heads});
      const Fact& bias = op.input(DecayBias);
      if (by_key && bias.rank() == 2) {
        op.expect_dims(DecayBias, {heads, key_size});
      } else {
        op.expect_dims(DecayBias, {by_key && known_different(bias.size(), heads) ? heads * key_size : heads});
      }
    }
    return by_key ? key_size : 1;
  }

  Tokens split_heads(const Execution& op) const {
    const Tensor& q = op.input(Q);
    const int token_axes = q.rank() - (op.has_input(K) ? 2 : 1);
    const int64_t count = element_count(q.shape().slice(0, token_axes));
    const auto flat = [&](const Tensor& x) {
      return x.reshaped({count, x.dim(token_axes), element_count(x.shape().slice(token_axes + 1))});
    };
    Tokens tokens;
    if (rule_.decays) tokens.decays = flat(op.input(Decay));
    if (rule_.has_rate) tokens.rates = flat(op.input(Rate));
    if (op.has_input(K)) return {flat(q), flat(op.input(K)), flat(op.input(V)), tokens.decays, tokens.rates};
    const Tensor& state = op.input(PastState);
    const int64_t key_width = (q.dim(-1) - (state.dim(1) * state.dim(2))) / 2;
    const auto part = [&](int64_t start, int64_t width, int64_t size) {
      return q.strided({count, width / size, size}, {q.dim(-1), size, 1}, count > 0 ? start : 0);
    };
    tokens.q = part(0, key_width, state.dim(3));
    tokens.k = part(key_width, key_width, state.dim(3));
    tokens.v = part(2 * key_width, state.dim(1) * state.dim(2), state.dim(2));
    return tokens;
  }

  Tensor activated_decays(const Execution& op, const Tensor& raw, float* to) const {
    const auto per_head = [&](const Tensor& x) { return x.reshaped({raw.dim(1), x.size() / raw.dim(1)}); };
    const Tensor bias = per_head(op.input(DecayBias));
    const Tensor log_speed = per_head(op.input(LogSpeed));
    const Tensor bound(ElementType::Float32, {}, &decay_bound_);
    Tensor result(ElementType::Float32, raw.shape(), to);
    compute::run(decay_program_, std::array{&raw, &bias, &log_speed, &bound}, result, op.threads());
    return result;
  }

  void run_head(const Execution& op, const Tokens& tokens, int64_t b, int64_t head) const {
    const int64_t length = tokens.v.dim(0) / batch_size(op);
    const TokenRange range = op.has_input(Offsets) ? sequence_at(op.input(Offsets), b) : TokenRange{b * length, length};
    const int64_t key_head = head * tokens.k.dim(1) / tokens.v.dim(1);
    compute::LinearAttention all{.key_size = tokens.k.dim(2),
                                 .value_size = tokens.v.dim(2),
                                 .keys = rows_of(tokens.k, key_head),
                                 .values = rows_of(tokens.v, head),
                                 .decays = rows_of(tokens.decays, head),
                                 .decays_by_key = rule_.decays && tokens.decays.dim(2) > 1,
                                 .rates = rows_of(tokens.rates, head),
                                 .queries = rows_of(tokens.q, key_head),
                                 .scale = scale_ != 0 ? scale_ : static_cast<float>(default_scale(tokens.k.dim(2)))};
    if (op.has_output(Y)) all.outputs = rows_of<float>(op.output(Y).reshaped(tokens.v.shape()), head);

    const Scratch<float> state(all.key_size * all.value_size);
    const Tensor transposed(ElementType::Float32, {all.value_size, all.key_size}, {1, all.value_size}, state.data());
    const auto stored = [&](const Tensor& states) { return states.selected(0, b).selected(0, head); };
    if (op.has_input(PastState)) {
      compute::copy(stored(op.input(PastState)), transposed, single_thread());
    } else {
      std::ranges::fill(state, 0.0F);
    }
    const bool captures = op.has_output(Updates) && (!op.has_input(Captures) || op.input(Captures).integer_at(0) != 0);
    compute::LinearAttention captured = all.sliced(range.first, captures ? capture_.count(op, b, range.count) : 0);
    if (captured.tokens > 0) captured.written = record(op.output(Updates).selected(0, b), tokens, captured, head);
    compute::advance(captured, state.data(), state.data());
    compute::advance(all.sliced(range.first + captured.tokens, range.count - captured.tokens), state.data(),
                     state.data());
    if (op.has_output(PresentState)) compute::copy(transposed, stored(op.output(PresentState)), single_thread());
  }

  /// A sequence's `updates` are its kept shares, its keys, and what is written under them, each as [capacity, heads,
  /// size]. Fills in a head's part of the first two, and returns the place of the third.
  compute::TokenRows<float> record(const Tensor& updates, const Tokens& tokens, const compute::LinearAttention& part,
                                   int64_t head) const {
    float* next = updates.mutable_data<float>();
    const auto section = [&](int64_t heads, int64_t size, int64_t own) {
      return compute::TokenRows<float>{std::exchange(next, next + (capture_.capacity() * heads * size)) + (own * size),
                                       heads * size};
    };
    const int64_t decays = part.decays_by_key ? part.key_size : 1;
    const int64_t group = tokens.v.dim(1) / tokens.k.dim(1);
    const auto shares = section(tokens.v.dim(1), decays, head);
    const auto keys = section(tokens.k.dim(1), part.key_size, head / group);
    for (int64_t token = 0; token < part.tokens; ++token) {
      for (int64_t i = 0; i < decays; ++i) shares[token][i] = part.decays ? std::exp(part.decays[token][i]) : 1;
      if (head % group == 0) std::copy_n(part.keys[token], part.key_size, keys[token]);
    }
    return section(tokens.v.dim(1), part.value_size, head);
  }

  UpdateRule rule_;
  Capture capture_;
  float scale_;
  float decay_bound_;
  float norm_epsilon_;
  bool normalizes_;
  bool squashes_rate_;
  compute::Program decay_program_;
};

}  // namespace

void add_gated_delta_net_operators(Registry& registry) {
  constexpr TypeSet kTypes = kFloat32 | kHalfFloats;
  constexpr Parameter kSame = optional(like(Q));
  constexpr Parameter kWide = optional(kFloat32);
  constexpr Parameter kCounts = optional(TypeSet(ElementType::Int32));
  registry.add(
      kMicrosoftDomain, "GatedDeltaNet", since(1),
      {kTypes, kSame, kSame, kCounts, optional(kTypes), optional(kTypes), kWide, kWide, kWide, kCounts, kCounts},
      make<GatedDeltaNet>, 3);
}

}  // namespace ortolan::impl::cpu
