#include <algorithm>

#include "compute/attention/attention.h"
#include "compute/copy/copy.h"
#include "cpu/nn/heads.h"
#include "memory/scratch.h"
#include "ops/operators.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

using Input = ops::Attention::Input;

int64_t count_true(const Tensor& flags, int64_t row) {
  const uint8_t* first = flags.data<uint8_t>() + (row * flags.stride(0));
  int64_t count = 0;
  for (int64_t i = 0; i < flags.dim(1); ++i) count += first[i * flags.stride(1)] != 0 ? 1 : 0;
  return count;
}

/// The sizes that `rows` would have with the rows that input `live`, if present, says it lacks.
HeadDims unpacked(const Inference& op, Input live, Input packed, HeadDims rows) {
  if (!op.has_input(live)) return rows;
  op.expect_rank(live, 2, "[batch, sequence]");
  Dim count = rows.length;
  if (const Tensor* flags = op.contents(live)) {
    count = 0;
    for (int64_t b = 0; flags->size() > 0 && b < flags->dim(0); ++b) count = count + count_true(*flags, b);
  }
  agreed(op, "number of packed rows", packed, rows.batch * rows.length, live, count);
  agreed(op, "packed batch size", packed, rows.batch, live, 1);
  return {op.input(live).dim(0), rows.heads, op.input(live).dim(1), rows.size};
}

class FusedAttention final : public Kernel, ops::Attention {
 public:
  explicit FusedAttention(NodeInfo& node)
      : Kernel({.strided = {Q, K, V, Mask, Keep}}), Attention(ops::read<Attention>(node)) {}

  void infer(Inference& op) const override {
    const auto [q, k, v] = attention_dims(op, heads, kv_heads);
    const HeadDims queries = unpacked(op, QueryLive, Q, q);
    HeadDims keys = unpacked(op, KeyLive, K, k);
    if (op.has_input(PastKey)) {
      op.expect_rank(PastKey, 4, "[batch, heads, past, size]");
      const Dim past = op.input(PastKey).dim(2);
      op.expect_dims(PastKey, {k.batch, k.heads, past, k.size});
      op.expect_dims(PastValue, {v.batch, v.heads, past, v.size});
      keys.length = past + k.length;
      op.set_output(PresentKey, ElementType::Float32, {k.batch, k.heads, keys.length, k.size});
      op.set_output(PresentValue, ElementType::Float32, {v.batch, v.heads, keys.length, v.size});
    }
    const Dim batch = agreed(op, "batch size", Q, queries.batch, K, keys.batch);
    for (const Input mask : {Mask, Keep}) {
      if (op.has_input(mask)) check_mask(op, mask, op.input(mask).dims, {batch, heads, queries.length, keys.length});
    }
    op.set_output(Y, ElementType::Float32, {q.batch, q.length, v.size * heads});
  }

  void execute(Execution& op) const override {
    compute::Attention attention{.q = by_heads(op.input(Q), heads),
                                 .k = by_heads(op.input(K), kv_heads),
                                 .v = by_heads(op.input(V), kv_heads),
                                 .output = by_heads(op.output(), heads),
                                 .scale = scale,
                                 .softcap = softcap,
                                 .mask = op.optional_input(Mask),
                                 .keep = op.optional_input(Keep),
                                 .zero_masked_rows = zero_masked_rows,
                                 .zero_nan_weights = zero_nan_weights,
                                 .query_live = op.optional_input(QueryLive),
                                 .key_live = op.optional_input(KeyLive),
                                 .may_round = integer_bits != 0};
    const int64_t past = past_length(op);
    const Scratch<int64_t> past_counts(op.has_input(PastKey) ? attention.k.dim(0) : 0);
    if (op.has_input(PastKey)) {
      std::ranges::fill(past_counts, past);
      attention.past = {&op.input(PastKey), &op.input(PastValue), past_counts.span()};
      for (const auto& [rows, present] : {std::pair(&attention.k, PresentKey), {&attention.v, PresentValue}}) {
        compute::copy(*rows, op.output(present).sliced(2, past, rows->dim(2)), op.threads());
        *rows = op.output(present);
      }
    }
    if (causal) attention.window = {.right = 0, .offset = past + length(op, KeyLive, K) - length(op, QueryLive, Q)};
    compute::attend(attention, op.threads());
  }

  /// Counts the keys that a mask hides, but not those that packing or causality leaves out.
  int64_t multiply_adds(const Execution& op) const override {
    const auto rows = [&](Input live, Input packed, int64_t b) {
      return op.has_input(live) ? count_true(op.input(live), b) : op.input(packed).dim(-2);
    };
    int64_t pairs = 0;
    for (int64_t b = 0; b < op.input(op.has_input(QueryLive) ? QueryLive : Q).dim(0); ++b) {
      const int64_t queries = rows(QueryLive, Q, b);
      const int64_t keys = past_length(op) + rows(KeyLive, K, b);
      const int64_t seeing = causal ? std::min(queries, keys) : queries;
      pairs += (seeing * keys) - (causal ? seeing * (seeing - 1) / 2 : 0);
    }
    return pairs * ((heads * by_heads(op.input(Q), heads).dim(3)) + op.output().dim(2));
  }

 private:
  static int64_t past_length(const Execution& op) { return op.has_input(PastKey) ? op.input(PastKey).dim(2) : 0; }

  static int64_t length(const Execution& op, Input live, Input packed) {
    return op.has_input(live) ? op.input(live).dim(1) : op.input(packed).dim(-2);
  }
};

}  // namespace

void add_fused_attention_operators(Registry& registry) {
  registry
      .add(ops::Attention::kName,
           {kFloat32, kFloat32, kFloat32, optional(kFloat32 | kBool), optional(kBool), optional(kBool), optional(kBool),
            optional(kFloat32), optional(kFloat32)},
           make<FusedAttention>, ops::Attention::OutputCount)
      .is(SumsProducts);
}

}  // namespace ortolan::impl::cpu
