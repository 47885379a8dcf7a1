#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "compute/attention/attention.h"
#include "compute/convert/convert.h"
#include "compute/copy/copy.h"
#include "compute/reduce/normalize.h"
#include "cpu/nn/block_layout.h"
#include "cpu/nn/heads.h"
#include "cpu/nn/key_value_cache.h"
#include "cpu/nn/rotary_tables.h"
#include "cpu/nn/score_matrix.h"
#include "memory/scratch.h"
#include "ops/sparse_attention.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

enum Input : uint8_t {
  Q,
  K,
  V,
  PastKey,
  PastValue,
  LastKeys,
  TotalLength,
  Cos,
  Sin,
  Positions,
  Bias,
  Sinks,
  KeyScale,
  ValueScale,
  QueryNorm,
  KeyNorm,
  QueryCounts,
};
enum Output : uint8_t { Y, PresentKey, PresentValue, Scores };
enum class Quantization : uint8_t { None, PerTensor, PerChannel };
enum class ShownScores : uint8_t { None, BeforeSoftmax, AfterSoftmax };

constexpr TypeSet kFloatTypes = kFloat32 | kHalfFloats;

/// An input or output, perhaps absent, as float32. The kernel widens for itself, since the cache must stay as it is.
class Wide {
 public:
  explicit Wide(const Tensor* tensor) : given_(tensor), scratch_(is_half() ? tensor->size() : 0) {
    if (is_half()) wide_ = Tensor(ElementType::Float32, tensor->shape(), scratch_.data());
  }
  Wide(const Execution& op, Input input) : Wide(op.optional_input(input)) {
    if (is_half()) compute::convert(*given_, wide_, op.threads());
  }

  const Tensor* get() const { return is_half() ? &wide_ : given_; }
  void narrow(const Threads& threads) const {
    if (is_half()) compute::convert(wide_, *given_, threads);
  }

 private:
  bool is_half() const { return given_ != nullptr && given_->type() != ElementType::Float32; }

  const Tensor* given_;
  Scratch<float> scratch_;
  Tensor wide_;
};

/// The new tokens, each float32 [batch, heads, length, size] with a last stride of 1.
struct Tokens {
  Tensor q;
  Tensor k;
  Tensor v;
};

/// Normalises each head of `x` into the contiguous `y`.
void normalize_heads(const Tensor& x, const Wide& weight, float epsilon, const Tensor& y, const Threads& threads) {
  compute::copy(x, y, threads);
  const int64_t size = y.dim(3);
  parallel_for(threads, y.dim(0) * y.dim(1) * y.dim(2), (2 * size) + 32, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      float* const row = y.mutable_data<float>() + (i * size);
      compute::normalize(
          compute::NormalizedRow<float>{.size = size, .x = row, .scale = weight.get()->data<float>(), .y = row},
          {.epsilon = epsilon, .rms = true});
    }
  });
}

/// A bias has a column for each position, and attention wants one for each row of a windowed cache.
Tensor bias_by_rows(const Tensor& bias, std::span<const Growth> growths, int64_t rows, const Threads& threads) {
  Tensor shifted = Tensor::allocate(ElementType::Float32, {std::ssize(growths), bias.dim(1), bias.dim(2), rows});
  for (int64_t b = 0; b < shifted.dim(0); ++b) {
    compute::copy(bias.selected(0, b % bias.dim(0)).sliced(2, growths[b].start, growths[b].total),
                  shifted.selected(0, b).sliced(2, 0, growths[b].total), threads);
  }
  return shifted;
}

/// com.microsoft's attention for decoders, which also turns queries and keys and keeps their cache.
class GroupQueryAttention final : public Kernel {
 public:
  explicit GroupQueryAttention(NodeInfo& node)
      : Kernel({.continues = {{PresentKey, PastKey}, {PresentValue, PastValue}}}),
        heads_(required_head_count(node, "num_heads")),
        kv_heads_(required_head_count(node, "kv_num_heads")),
        scale_(node.number("scale", 0)),
        softcap_(std::max(node.number("softcap", 0), 0.0F)),
        query_epsilon_(node.number("q_norm_epsilon", node.number("qk_norm_epsilon", 1e-6F))),
        key_epsilon_(node.number("k_norm_epsilon", node.number("qk_norm_epsilon", 1e-6F))),
        rotates_(node.flag("do_rotary")),
        interleaved_(node.flag("rotary_interleaved")),
        smooth_(node.integer("smooth_softmax", 0) == 1),
        evicts_(node.flag("sliding_window_cache")),
        shown_(read_shown_scores(node)),
        cache_bits_(node.integer("kv_cache_bit_width", 0)),
        quantizations_{read_quantization(node, "k_quant_type", KeyScale),
                       read_quantization(node, "v_quant_type", ValueScale)} {
    check_head_groups(heads_, kv_heads_);
    if (node.flag("causal", true)) window_.right = 0;
    const int64_t window_size = node.integer("local_window_size", -1);
    window_is_empty_ = window_size == 0;
    if (window_size > 0) window_.left = window_size - 1;
    if (evicts_ && (window_size <= 0 || !node.has_input(PastKey))) {
      invalid_graph("it sets 'sliding_window_cache', but lacks a window or a past. Give 'local_window_size' and both.");
    }
    for (const Input input : {K, PastKey, QueryNorm}) {
      if (node.has_input(input) == node.has_input(input + 1)) continue;
      invalid_graph("it has only one of inputs {} and {}, which are a pair. Give both or neither.", int{input},
                    input + 1);
    }
    if (rotates_ && !(node.has_input(Cos) && node.has_input(Sin))) {
      invalid_graph("it sets 'do_rotary', but lacks a table to turn by. Give cos_cache and sin_cache.");
    }
    if (node.has_input(ops::SparseAttention::BlockStarts)) layout_.emplace(node, ops::SparseAttention::BlockStarts);
  }

  void infer(Inference& op) const override {
    const HeadDims q = query_dims(op);
    const ElementType type = op.input(Q).type;
    const ElementType cache_type = op.has_input(PastKey) ? op.input(PastKey).type : type;
    const Dim width = cache_type == ElementType::UInt8 ? ceil_div(q.size, 2) : q.size;
    Dim past = 0;
    if (op.has_input(PastKey)) {
      op.expect_rank(PastKey, 4, "[batch, heads, past, size]");
      past = op.input(PastKey).dim(2);
      for (const Input input : {PastKey, PastValue}) op.expect_dims(input, {q.batch, kv_heads_, past, width});
    }
    const Dim total = op.integer(TotalLength);
    const Dim capacity = evicts_ ? past : max(total, past);
    check_quantization(op, cache_type, q.size);
    if (op.has_input(Sinks)) op.expect_dims(Sinks, {heads_});
    for (const Input input : {QueryNorm, KeyNorm}) {
      if (op.has_input(input)) op.expect_dims(input, {q.size});
    }
    if (op.has_input(Bias)) {
      op.expect_rank(Bias, 4, "[batch, heads, queries, keys]");
      check_mask(op, Bias, op.input(Bias).dims, {q.batch, heads_, q.length, op.input(Bias).dim(3)});
    }
    if (rotates_) check_rotation(op, q);
    if (layout_) layout_->check_shapes(op);
    check_lengths(op, q, past, capacity);

    op.set_output(Y, type, {q.batch, q.length, q.size * heads_});
    for (const Output output : {PresentKey, PresentValue})
      op.set_output(output, cache_type, {q.batch, kv_heads_, capacity, width});
    op.set_output(Scores, type, {q.batch, heads_, q.length, total});
  }

  void execute(Execution& op) const override {
    const Scratch<Growth> growths(op.input(Q).dim(0));
    for (int64_t b = 0; b < growths.size(); ++b) growths[b] = growth_of(op, b);
    const Wide inputs[] = {{op, Q}, {op, K}, {op, V}};
    Tokens tokens = split_heads(*inputs[Q].get(), inputs[K].get(), inputs[V].get());
    const Scratch<float> scratch(tokens.q.size() + tokens.k.size());
    transform(op, growths.span(), tokens, scratch.data());

    // Rows that leave the window may still be needed in this step, so it is run in a longer cache.
    const bool is_staged = std::ranges::any_of(growths, &Growth::evicted);
    compute::Attention attention{.q = tokens.q,
                                 .k = cache_for(op, PresentKey, tokens.k, is_staged),
                                 .v = cache_for(op, PresentValue, tokens.v, is_staged)};
    const bool is_in_place = lies_in(op, PastKey, attention.k) && lies_in(op, PastValue, attention.v);
    append_rows(tokens.k, CacheScales(op.optional_input(KeyScale)), growths.span(), attention.k, op.threads());
    append_rows(tokens.v, CacheScales(op.optional_input(ValueScale)), growths.span(), attention.v, op.threads());
    if (!lies_in(op, PastKey, attention.k)) clear_unused_rows(growths.span(), attention.k, op.threads());
    if (!lies_in(op, PastValue, attention.v)) clear_unused_rows(growths.span(), attention.v, op.threads());
    attend(op, growths.span(), attention, op.has_input(PastKey) && !is_in_place);
    if (is_staged && op.has_output(PresentKey)) evict_rows(attention.k, growths.span(), op.output(PresentKey));
    if (is_staged && op.has_output(PresentValue)) evict_rows(attention.v, growths.span(), op.output(PresentValue));
  }

  int64_t multiply_adds(const Execution& op) const override {
    if (!op.has_output(Y)) return 0;
    int64_t twice_the_pairs = 0;
    for (int64_t b = 0; b < op.input(Q).dim(0); ++b) {
      const Growth growth = growth_of(op, b);
      twice_the_pairs += op.input(Q).dim(1) * (window_.right == 0 ? growth.past + growth.total + 1 : 2 * growth.total);
    }
    return twice_the_pairs * op.output(Y).dim(2);
  }

 private:
  static ShownScores read_shown_scores(NodeInfo& node) {
    const int64_t mode = node.integer("qk_output", 0);
    if (mode < 0 || mode > 2 || (mode == 0 && node.has_output(Scores))) {
      invalid_graph("attribute 'qk_output' is {}. Give 1 or 2 for a fourth output before or after the softmax, else 0.",
                    mode);
    }
    return static_cast<ShownScores>(mode);
  }

  static Quantization read_quantization(NodeInfo& node, const char* name, Input scale) {
    const Quantization quantization = node.choice(name, {"NONE", "PER_TENSOR", "PER_CHANNEL"}, Quantization::None);
    if ((quantization != Quantization::None) != node.has_input(scale)) {
      invalid_graph("attribute '{}' is {}, but input {} is {}. Give a quantized cache its scale, and no other.", name,
                    node.text(name, "NONE"), int{scale}, node.has_input(scale) ? "given" : "missing");
    }
    return quantization;
  }

  /// Without keys and values of their own, these follow the queries in one input.
  int64_t packed_heads() const { return checked_add(heads_, checked_multiply(2, kv_heads_)); }

  HeadDims query_dims(const Inference& op) const {
    op.expect_rank(Q, 3, "[batch, sequence, heads * size]");
    const HeadDims q = head_dims(op, Q, op.has_input(K) ? heads_ : packed_heads());
    if (!op.has_input(K)) return q;
    // A layer that reads the cache of another brings no keys. Whether it does is known only when it runs.
    op.expect_rank(K, 3, "[batch, sequence, heads * size]");
    const Dim keys = op.input(K).dim(1);
    const Dim length = op.has_input(PastKey) && !known_less(0, keys) ? keys : q.length;
    for (const Input input : {K, V}) op.expect_dims(input, {q.batch, length, q.size * kv_heads_});
    return q;
  }

  void check_quantization(const Inference& op, ElementType type, Dim size) const {
    for (const Input scale : {KeyScale, ValueScale}) {
      if (op.has_input(scale) == kFloatTypes.contains(type)) {
        invalid_graph("its cache has type {}, but input {} is {}. Give a quantized cache its scale, and no other.",
                      type, int{scale}, op.has_input(scale) ? "given" : "missing");
      }
      const Dim count = quantizations_[scale - KeyScale] == Quantization::PerChannel ? size * kv_heads_ : Dim(1);
      if (op.has_input(scale) && known_different(op.input(scale).size(), count)) {
        invalid_argument("scale '{}' has shape {}. Give it {} element(s).", op.input_name(scale), op.input(scale).dims,
                         count);
      }
    }
    if ((cache_bits_ == 4) != (type == ElementType::UInt8) && !kFloatTypes.contains(type)) {
      invalid_graph("its cache has type {}, but 'kv_cache_bit_width' is {}. Use uint8 for 4 bits, and int8 for 8.",
                    type, cache_bits_);
    }
  }

  static void check_rotation(const Inference& op, const HeadDims& q) {
    op.expect_rank(Cos, 2, "[positions, pairs]");
    check_rotary_tables(op, Cos, 2, op.input(Cos).dim(1) * 2, q.size);
    if (!op.has_input(Positions)) return;
    // There may be more ids than tokens.
    op.expect_rank(Positions, 2, "[batch, sequence]");
    const Dim given = op.input(Positions).dim(1);
    op.expect_dims(Positions, {q.batch, known_less(given, q.length) ? q.length : given});
    if (op.is_compiling()) return;
    const int64_t tokens = (q.batch * q.length).value();
    if (tokens > 0 && !op.has_input(QueryCounts) && known_equal(op.integer(TotalLength), q.length)) {
      check_rotary_rows(op, Cos, Positions, op.contents(Positions)->integer_at(0), q.length);
    } else {
      check_rotary_positions(op, Cos, Positions, tokens);
    }
  }

  void check_lengths(const Inference& op, const HeadDims& q, Dim past, Dim capacity) const {
    agreed(op, "batch size", Q, q.batch, LastKeys, op.input(LastKeys).size());
    if (op.has_input(QueryCounts)) op.expect_dims(QueryCounts, {q.batch});
    if (evicts_ && known_less(past, window_.left + 1)) {
      invalid_argument("cache '{}' has {} rows, too few for a window of {}. Give it at least as many.",
                       op.input_name(PastKey), past, window_.left + 1);
    }
    if (op.is_compiling()) return;
    const int64_t keys = op.input(op.has_input(K) ? K : Q).dim(1).value();
    for (int64_t b = 0; b < q.batch.value(); ++b) {
      const Growth growth = plain_growth(*op.contents(LastKeys), op.contents(QueryCounts), q.length.value(), keys, b);
      const bool adds_its_rows = growth.added >= 0 && growth.added <= keys && growth.total >= 0 && growth.past >= 0;
      const bool fits = evicts_ || (growth.past <= past.value() && growth.past + growth.added <= capacity.value());
      if (!adds_its_rows || !fits ||
          (shown_ != ShownScores::None && known_less(op.integer(TotalLength), growth.total))) {
        invalid_argument(
            "'{}' gives sequence {} a length of {}, as {} cached and {} new tokens, but the past holds {}, the input "
            "{} and the present {}. Make the attention mask as long as the past and the input together.",
            op.input_name(LastKeys), b, growth.total, growth.past, growth.added, past, q.length, capacity);
      }
      if (op.has_input(Bias) && known_less(op.input(Bias).dim(3), growth.total)) {
        invalid_argument("bias '{}' has shape {}, but sequence {} has {} keys. Give it a column for each.",
                         op.input_name(Bias), op.input(Bias).dims, b, growth.total);
      }
      if (rotates_ && !op.has_input(Positions))
        check_rotary_rows(op, Cos, LastKeys, 0, std::max<int64_t>(growth.total, 1));
      if (layout_) layout_->check_rows(op, growth.position, growth.total);
    }
  }

  /// For a cache that evicts nothing.
  static Growth plain_growth(const Tensor& last_keys, const Tensor* counts, int64_t queries, int64_t keys, int64_t b) {
    const int64_t total = last_keys.integer_at(b) + 1;
    const int64_t count = counts != nullptr ? counts->integer_at(b) : std::min(queries, total);
    if (keys == 0) return {total, 0, total, std::clamp<int64_t>(total - count, 0, std::max<int64_t>(total, 0))};
    return {total - count, counts != nullptr ? count : keys, total, total - count};
  }

  Growth growth_of(const Execution& op, int64_t b) const {
    const Growth growth = plain_growth(op.input(LastKeys), op.optional_input(QueryCounts), op.input(Q).dim(1),
                                       op.input(op.has_input(K) ? K : Q).dim(1), b);
    return evicts_ ? growth.windowed(op.input(PastKey).dim(2), window_.left + 1) : growth;
  }

  Tokens split_heads(const Tensor& q, const Tensor* k, const Tensor* v) const {
    if (k != nullptr) return {by_heads(q, heads_), by_heads(*k, kv_heads_), by_heads(*v, kv_heads_)};
    const Tensor all = by_heads(q, packed_heads());
    return {all.sliced(1, 0, heads_), all.sliced(1, heads_, kv_heads_), all.sliced(1, heads_ + kv_heads_, kv_heads_)};
  }

  /// Normalises and turns the queries and keys, into `scratch`. The scales of quantized keys go into the queries.
  void transform(const Execution& op, std::span<const Growth> growths, Tokens& tokens, float* scratch) const {
    const Tensor q(ElementType::Float32, tokens.q.shape(), scratch);
    const Tensor k(ElementType::Float32, tokens.k.shape(), scratch + q.size());
    if (op.has_input(QueryNorm) && q.size() > 0) {
      normalize_heads(std::exchange(tokens.q, q), Wide(op, QueryNorm), query_epsilon_, q, op.threads());
      normalize_heads(std::exchange(tokens.k, k), Wide(op, KeyNorm), key_epsilon_, k, op.threads());
    }
    if (rotates_) {
      const Scratch<int64_t> rows(q.dim(0) * q.dim(2));
      list_positions(op, growths, rows.span());
      const RotaryRows tables(op, Cos, rows.span(), interleaved_);
      compute::rotate(std::exchange(tokens.q, q), tables.rotation(), q, op.threads());
      compute::rotate(std::exchange(tokens.k, k), tables.rotation(), k, op.threads());
    }
    if (op.has_input(KeyScale)) {
      if (tokens.q.data() != q.data()) compute::copy(std::exchange(tokens.q, q), q, op.threads());
      CacheScales(&op.input(KeyScale)).apply(q, kv_heads_);
    }
  }

  static void list_positions(const Execution& op, std::span<const Growth> growths, std::span<int64_t> rows) {
    const int64_t length = op.input(Q).dim(1);
    const int64_t* ids = op.has_input(Positions) ? op.input(Positions).data<int64_t>() : nullptr;
    // By the operator's definition, a first prompt counts on from the very first id.
    const bool is_first_prompt = !op.has_input(QueryCounts) && op.input(TotalLength).integer_at(0) == length;
    for (int64_t token = 0; token < std::ssize(rows); ++token) {
      const int64_t start = ids != nullptr ? *ids : growths[token / length].position;
      // Padding may lie beyond the tables.
      const int64_t counted = std::min(start + (token % length), op.input(Cos).dim(0) - 1);
      rows[token] = ids != nullptr && !is_first_prompt ? ids[token] : counted;
    }
  }

  /// The cache that attention reads: the output itself, where that can be.
  Tensor cache_for(const Execution& op, Output output, const Tensor& rows, bool is_staged) const {
    if (op.has_output(output) && !is_staged) return op.output(output);
    const int64_t total = std::max<int64_t>(op.input(TotalLength).integer_at(0), 0);
    if (!op.has_input(PastKey))
      return Tensor::allocate(op.input(Q).type(), {rows.dim(0), kv_heads_, total, rows.dim(3)});
    Shape shape = op.input(PastKey).shape();
    shape[2] = evicts_ ? shape[2] + rows.dim(2) : std::max(shape[2], total);
    return Tensor::allocate(op.input(PastKey).type(), shape);
  }

  static bool lies_in(const Execution& op, Input past, const Tensor& cache) {
    return op.has_input(past) && op.input(past).data() == cache.data() && op.input(past).shape() == cache.shape();
  }

  /// `attention` has its queries and its cache, which lacks the past if `copies_past`.
  void attend(const Execution& op, std::span<const Growth> growths, compute::Attention attention,
              bool copies_past) const {
    const Scratch<int64_t> offsets(std::ssize(growths));
    const Scratch<int64_t> key_counts(offsets.size());
    const Scratch<int64_t> past_counts(offsets.size());
    for (int64_t b = 0; b < offsets.size(); ++b) {
      offsets[b] = growths[b].position - growths[b].start;
      key_counts[b] = window_is_empty_ ? 0 : growths[b].total;
      past_counts[b] = growths[b].past;
    }
    if (copies_past) attention.past = {&op.input(PastKey), &op.input(PastValue), past_counts.span()};
    if (!op.has_output(Y) || attention.k.type() == ElementType::UInt8) {
      compute::copy_past(attention, op.threads());
      attention.past = {};
    }
    for (Tensor* cache : {&attention.k, &attention.v}) {
      if (cache->type() == ElementType::UInt8)
        *cache = unpacked_nibbles(*cache, growths, attention.q.dim(3), op.threads());
    }

    const Wide bias(op, Bias);
    const bool shifts_bias = evicts_ && op.has_input(Bias);
    const Tensor shifted =
        shifts_bias ? bias_by_rows(*bias.get(), growths, attention.k.dim(2), op.threads()) : Tensor();
    const Wide sinks(op, Sinks);
    const Scratch<float> zeros(smooth_ ? heads_ : 0);
    std::ranges::fill(zeros, 0.0F);
    if (smooth_) attention.sinks = zeros.data();
    if (op.has_input(Sinks)) attention.sinks = sinks.get()->data<float>();
    attention.scale = scale_ != 0 ? scale_ : static_cast<float>(default_scale(attention.q.dim(3)));
    attention.softcap = softcap_;
    attention.mask = shifts_bias ? &shifted : bias.get();
    attention.window = {window_.left, window_.right, 0, offsets.span(), key_counts.span(), true};
    attention.zero_masked_rows = true;
    if (op.has_output(Y)) {
      const Wide y(&op.output(Y));
      attention.output = by_heads(*y.get(), heads_);
      layout_ ? layout_->attend(op, attention) : compute::attend(attention, op.threads());
      CacheScales(op.optional_input(ValueScale)).apply(attention.output, kv_heads_);
      y.narrow(op.threads());
    }
    if (op.has_output(Scores)) show_scores(op, growths, attention);
  }

  void show_scores(const Execution& op, std::span<const Growth> growths, const compute::Attention& attention) const {
    const Tensor scores = visible_scores(attention, shown_ == ShownScores::AfterSoftmax, op.threads());
    const Tensor& output = op.output(Scores);
    compute::fill_zero(output, op.threads());
    for (int64_t b = 0; b < output.dim(0); ++b) {
      compute::convert(scores.selected(0, b).sliced(2, 0, growths[b].total),
                       output.selected(0, b).sliced(2, growths[b].start, growths[b].total), op.threads());
    }
  }

  int64_t heads_;
  int64_t kv_heads_;
  float scale_;
  float softcap_;
  float query_epsilon_;
  float key_epsilon_;
  bool rotates_;
  bool interleaved_;
  bool smooth_;
  bool evicts_;
  ShownScores shown_;
  int64_t cache_bits_;
  std::array<Quantization, 2> quantizations_;
  compute::AttentionWindow window_;
  bool window_is_empty_;
  std::optional<BlockLayout> layout_;
};

}  // namespace

void add_group_query_attention_operators(Registry& registry) {
  constexpr Parameter kSame = optional(like(Q));
  constexpr TypeSet kInt32 = ElementType::Int32;
  constexpr TypeSet kCache = kFloatTypes | ElementType::Int8 | ElementType::UInt8 | ElementType::Float8E4M3FN;
  OperatorSpec& dense = registry.add(kMicrosoftDomain, "GroupQueryAttention", since(1),
                                     {kFloatTypes, kSame, kSame, optional(kCache), optional(like(PastKey)), kInt32,
                                      kInt32, optional(kFloatTypes), optional(like(Cos)), optional(kInt64), kSame,
                                      kSame, optional(kFloat32), optional(kFloat32), kSame, kSame, optional(kInt32)},
                                     make<GroupQueryAttention>, 4);
  dense.is(SumsProducts);
  OperatorSpec& sparse = registry.add(ops::SparseAttention::kName, {}, make<GroupQueryAttention>, 3);
  sparse.inputs = dense.inputs;
  sparse.inputs.insert(sparse.inputs.end(), {kInt32, kInt32});
}

}  // namespace ortolan::impl::cpu
