#include <algorithm>

#include "base/scratch.h"
#include "compute/attention/attention.h"
#include "cpu/nn/heads.h"
#include "cpu/nn/rotary_tables.h"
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
enum Output : uint8_t { Y, PresentKey, PresentValue };

/// One sequence's cache in this step: `past` rows stay and `added` follow, of which those below `total` are keys.
/// The rest of a chunk is padding.
struct Growth {
  int64_t past;
  int64_t added;
  int64_t total;
};

Growth growth_of(const Tensor& last_keys, const Tensor* query_counts, int64_t length, int64_t b) {
  const int64_t total = last_keys.integer_at(b) + 1;
  if (query_counts == nullptr) return {std::max<int64_t>(total - length, 0), length, total};
  const int64_t count = query_counts->integer_at(b);
  return {total - count, count, total};
}

/// Keys or values, each [batch, heads, rows, size] with a last stride of 1. The past, perhaps null, and the present are
/// contiguous.
struct Cache {
  const Tensor* past;
  const Tensor* added;
  const Tensor* present;

  /// Fills rows `first` to `end`-1 of one head. A past that is the present's own memory stays as it is.
  void fill(const Growth& growth, int64_t b, int64_t head, int64_t first, int64_t end) const {
    const int64_t size = present->dim(3);
    const auto start = [&](const Tensor& rows) {
      return rows.mutable_data<float>() + (b * rows.stride(0)) + (head * rows.stride(1));
    };
    const int64_t past_end = std::clamp(growth.past, first, end);
    const int64_t added_end = std::clamp(growth.past + growth.added, first, end);
    float* const to = start(*present);
    for (int64_t row = past_end; row < added_end; ++row) {
      std::copy_n(start(*added) + ((row - growth.past) * added->stride(2)), size, to + (row * size));
    }
    if (is_in_place()) return;
    if (past_end > first)
      std::copy(start(*past) + (first * size), start(*past) + (past_end * size), to + (first * size));
    std::fill(to + (added_end * size), to + (end * size), 0.0F);
  }

  bool is_in_place() const {
    return past != nullptr && past->data() == present->data() && past->shape() == present->shape();
  }
};

/// One job for both caches, divided as attention will divide them, so that a thread finds its rows in its own cache.
void fill_caches(const Cache& keys, const Cache& values, std::span<const Growth> growths, const Threads& threads) {
  const Tensor& present = *keys.present;
  const int64_t rows = present.dim(2);
  const int64_t heads = present.dim(1);
  if (present.size() == 0) return;
  const bool only_appends = keys.is_in_place() && values.is_in_place() && keys.added->dim(2) == 1;
  parallel_for(only_appends ? single_thread() : threads, present.dim(0) * heads * rows, 4 * present.dim(3),
               [&](int64_t begin, int64_t end) {
                 for (int64_t index = begin / rows; index * rows < end; ++index) {
                   const int64_t first = std::max<int64_t>(begin - (index * rows), 0);
                   const int64_t last = std::min(end - (index * rows), rows);
                   for (const Cache& cache : {keys, values})
                     cache.fill(growths[index / heads], index / heads, index % heads, first, last);
                 }
               });
}

void refuse_unimplemented(NodeInfo& node) {
  const auto refuse = [](bool is_used, const char* feature) {
    if (is_used)
      fail(ErrorCode::NotImplemented, "it uses {}, which Ortolan lacks. Export the model without that.", feature);
  };
  for (const char* name : {"k_quant_type", "v_quant_type"})
    refuse(node.text(name, "NONE") != "NONE", "a quantized cache");
  refuse(node.has_input(KeyScale) || node.has_input(ValueScale), "a quantized cache");
  refuse(node.has_input(QueryNorm) || node.has_input(KeyNorm), "q_norm_weight and k_norm_weight");
  refuse(node.flag("sliding_window_cache"), "sliding_window_cache");
  refuse(node.flag("qk_output"), "qk_output");
  for (const char* name : {"kv_cache_bit_width", "qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"})
    node.ignore(name);
}

/// com.microsoft's attention for decoders, which also turns queries and keys and keeps their cache.
class GroupQueryAttention final : public Kernel {
 public:
  explicit GroupQueryAttention(NodeInfo& node)
      : Kernel({.continues = {{PresentKey, PastKey}, {PresentValue, PastValue}}, .computes_in_float32 = true}),
        heads_(required_head_count(node, "num_heads")),
        kv_heads_(required_head_count(node, "kv_num_heads")),
        scale_(node.number("scale", 0)),
        softcap_(node.number("softcap", 0)),
        rotates_(node.flag("do_rotary")),
        interleaved_(node.flag("rotary_interleaved")),
        smooth_(node.integer("smooth_softmax", 0) == 1) {
    refuse_unimplemented(node);
    check_head_groups(heads_, kv_heads_);
    if (node.flag("causal", true)) window_.right = 0;
    const int64_t window_size = node.integer("local_window_size", -1);
    if (window_size == 0 || window_size < -1) {
      invalid_graph("attribute 'local_window_size' is {}. Give a positive number of keys, or -1 for all.", window_size);
    }
    if (window_size > 0) window_.left = window_size - 1;
    if (node.has_input(K) != node.has_input(V) || node.has_input(PastKey) != node.has_input(PastValue)) {
      invalid_graph("it has keys without values, or the reverse. Give both or neither, for the past too.");
    }
    if (rotates_ && !(node.has_input(Cos) && node.has_input(Sin))) {
      invalid_graph("it sets 'do_rotary', but lacks a table to turn by. Give cos_cache and sin_cache.");
    }
  }

  void infer(Inference& op) const override {
    const HeadDims q = query_dims(op);
    Dim past = 0;
    if (op.has_input(PastKey)) {
      op.expect_rank(PastKey, 4, "[batch, heads, past, size]");
      past = op.input(PastKey).dim(2);
      for (const Input input : {PastKey, PastValue}) op.expect_dims(input, {q.batch, kv_heads_, past, q.size});
    }
    const Dim total = op.integer(TotalLength);
    const Dim capacity = max(total, past);
    if (op.has_input(Sinks)) op.expect_dims(Sinks, {heads_});
    if (op.has_input(Bias)) {
      op.expect_rank(Bias, 4, "[batch, heads, queries, keys]");
      check_mask(op, Bias, op.input(Bias).dims, {q.batch, heads_, q.length, op.input(Bias).dim(3)});
    }
    if (rotates_) check_rotation(op, q);
    check_lengths(op, q, past, capacity);

    const ElementType type = op.input(Q).type;
    op.set_output(Y, type, {q.batch, q.length, q.size * heads_});
    for (const Output output : {PresentKey, PresentValue})
      op.set_output(output, type, {q.batch, kv_heads_, capacity, q.size});
  }

  void execute(Execution& op) const override {
    const int64_t batch = op.input(Q).dim(0);
    const Scratch<Growth> growths(batch);
    const Scratch<int64_t> offsets(batch);
    const Scratch<int64_t> key_counts(batch);
    for (int64_t b = 0; b < batch; ++b) {
      growths[b] = growth_of(op.input(LastKeys), op.optional_input(QueryCounts), op.input(Q).dim(1), b);
      offsets[b] = growths[b].past;
      key_counts[b] = growths[b].total;
    }
    Tensor q = new_rows(op, Q);
    Tensor k = new_rows(op, K);
    const Tensor v = new_rows(op, V);
    const Scratch<float> turned(rotates_ ? q.size() + k.size() : 0);
    if (rotates_) rotate(op, growths.span(), q, k, turned.data());

    compute::Attention attention{.q = q,
                                 .k = present(op, k, PresentKey),
                                 .v = present(op, v, PresentValue),
                                 .scale = scale_ != 0 ? scale_ : static_cast<float>(default_scale(q.dim(3))),
                                 .softcap = softcap_,
                                 .mask = op.optional_input(Bias),
                                 .window = {window_.left, window_.right, 0, offsets.span(), key_counts.span()},
                                 .zero_masked_rows = true};
    fill_caches({op.optional_input(PastKey), &k, &attention.k}, {op.optional_input(PastValue), &v, &attention.v},
                growths.span(), op.threads());
    if (!op.has_output(Y)) return;
    const Scratch<float> zeros(smooth_ ? heads_ : 0);
    std::ranges::fill(zeros, 0.0F);
    if (smooth_) attention.sinks = zeros.data();
    if (op.has_input(Sinks)) attention.sinks = op.input(Sinks).data<float>();
    attention.output = by_heads(op.output(Y), heads_);
    compute::attend(attention, op.threads());
  }

  int64_t multiply_adds(const Execution& op) const override {
    if (!op.has_output(Y)) return 0;
    const int64_t length = op.input(Q).dim(1);
    int64_t twice_the_pairs = 0;
    for (int64_t b = 0; b < op.input(Q).dim(0); ++b) {
      const Growth growth = growth_of(op.input(LastKeys), op.optional_input(QueryCounts), length, b);
      twice_the_pairs += length * (window_.right == 0 ? growth.past + growth.total + 1 : 2 * growth.total);
    }
    return twice_the_pairs * op.output(Y).dim(2);
  }

 private:
  /// Without keys and values of their own, these follow the queries in one input.
  int64_t packed_heads() const { return checked_add(heads_, checked_multiply(2, kv_heads_)); }

  HeadDims query_dims(const Inference& op) const {
    op.expect_rank(Q, 3, "[batch, sequence, heads * size]");
    const HeadDims q = head_dims(op, Q, op.has_input(K) ? heads_ : packed_heads());
    for (const Input input : {K, V}) {
      if (op.has_input(input)) op.expect_dims(input, {q.batch, q.length, q.size * kv_heads_});
    }
    return q;
  }

  static void check_rotation(const Inference& op, const HeadDims& q) {
    op.expect_rank(Cos, 2, "[positions, pairs]");
    check_rotary_tables(op, Cos, 2, op.input(Cos).dim(1) * 2, q.size);
    if (!op.has_input(Positions)) return;
    op.expect_dims(Positions, {q.batch, q.length});
    check_rotary_positions(op, Cos, Positions);
    const Tensor* ids = op.contents(Positions);
    if (ids != nullptr && ids->size() > 0 && !op.has_input(QueryCounts) &&
        known_equal(op.integer(TotalLength), q.length)) {
      check_rotary_rows(op, Cos, Positions, ids->integer_at(0), q.length);
    }
  }

  void check_lengths(const Inference& op, const HeadDims& q, Dim past, Dim capacity) const {
    agreed(op, "batch size", Q, q.batch, LastKeys, op.input(LastKeys).size());
    if (op.has_input(QueryCounts)) op.expect_dims(QueryCounts, {q.batch});
    if (op.is_compiling()) return;
    for (int64_t b = 0; b < q.batch.value(); ++b) {
      const Growth growth = growth_of(*op.contents(LastKeys), op.contents(QueryCounts), q.length.value(), b);
      const bool adds_its_rows = growth.added >= 0 && growth.added <= q.length.value() && growth.total >= 0;
      if (!adds_its_rows || growth.past < 0 || growth.past > past.value() ||
          growth.past + growth.added > capacity.value()) {
        invalid_argument(
            "'{}' gives sequence {} a length of {}, as {} cached and {} new tokens, but the past holds {}, the input "
            "{} "
            "and the present {}. Make the attention mask as long as the past and the input together.",
            op.input_name(LastKeys), b, growth.total, growth.past, growth.added, past, q.length, capacity);
      }
      if (op.has_input(Bias) && known_less(op.input(Bias).dim(3), growth.total)) {
        invalid_argument("bias '{}' has shape {}, but sequence {} has {} keys. Give it a column for each.",
                         op.input_name(Bias), op.input(Bias).dims, b, growth.total);
      }
      if (rotates_ && !op.has_input(Positions))
        check_rotary_rows(op, Cos, LastKeys, 0, std::max<int64_t>(growth.total, 1));
    }
  }

  Tensor new_rows(const Execution& op, Input input) const {
    const int64_t heads = input == Q ? heads_ : kv_heads_;
    if (op.has_input(K)) return by_heads(op.input(input), heads);
    const int64_t first = input == Q ? 0 : heads_ + (input == V ? kv_heads_ : 0);
    return by_heads(op.input(Q), packed_heads()).sliced(1, first, heads);
  }

  static Tensor present(const Execution& op, const Tensor& rows, Output output) {
    if (op.has_output(output)) return op.output(output);
    const int64_t capacity =
        std::max(op.input(TotalLength).integer_at(0), op.has_input(PastKey) ? op.input(PastKey).dim(2) : 0);
    return Tensor::allocate(ElementType::Float32, {rows.dim(0), rows.dim(1), capacity, rows.dim(3)});
  }

  /// Replaces `q` and `k` by turned copies in `room`.
  void rotate(const Execution& op, std::span<const Growth> growths, Tensor& q, Tensor& k, float* room) const {
    const int64_t length = q.dim(2);
    const Scratch<int64_t> rows(q.dim(0) * length);
    const int64_t* ids = op.has_input(Positions) ? op.input(Positions).data<int64_t>() : nullptr;
    // By the operator's definition, a first prompt counts on from the very first id.
    const bool is_first_prompt = !op.has_input(QueryCounts) && op.input(TotalLength).integer_at(0) == length;
    for (int64_t token = 0; token < rows.size(); ++token) {
      const int64_t start = ids != nullptr ? *ids : growths[token / length].past;
      // Padding may lie beyond the tables.
      const int64_t counted = std::min(start + (token % length), op.input(Cos).dim(0) - 1);
      rows[token] = ids != nullptr && !is_first_prompt ? ids[token] : counted;
    }
    const compute::Rotation rotation = rotation_of(op, Cos, rows.span(), 2 * op.input(Cos).dim(1), interleaved_);
    for (Tensor* x : {&q, &k}) {
      const Tensor turned(ElementType::Float32, x->shape(), room);
      compute::rotate(*x, rotation, turned, op.threads());
      room += turned.size();
      *x = turned;
    }
  }

  int64_t heads_;
  int64_t kv_heads_;
  float scale_;
  float softcap_;
  bool rotates_;
  bool interleaved_;
  bool smooth_;
  compute::AttentionWindow window_;
};

}  // namespace

void add_group_query_attention_operators(Registry& registry) {
  constexpr Parameter kSame = optional(like(Q));
  constexpr TypeSet kInt32 = ElementType::Int32;
  registry.add(kMicrosoftDomain, "GroupQueryAttention", since(1),
               {kFloat32 | kHalfFloats, kSame, kSame, kSame, kSame, kInt32, kInt32, kSame, kSame, optional(kInt64),
                kSame, kSame, optional(kFloat32), optional(kFloat32), kSame, kSame, optional(kInt32)},
               make<GroupQueryAttention>, 3);
}

}  // namespace ortolan::impl::cpu
