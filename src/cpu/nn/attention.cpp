#include "compute/attention/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/check_cancelled.h"
#include "compute/convert/convert.h"
#include "compute/copy/copy.h"
#include "compute/reduce/softmax.h"
#include "cpu/nn/heads.h"
#include "cpu/nn/score_matrix.h"
#include "memory/scratch.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

enum Input : uint8_t { Q, K, V, Mask, PastKey, PastValue, KeyCounts };
enum Output : uint8_t { Y, PresentKey, PresentValue, Scores };

/// The points at which the output `Scores` can be taken.
enum class Stage : uint8_t { Product, Capped, Masked, Weights };

int64_t window_size(NodeInfo& node, const char* name) {
  const int64_t size = node.opset() >= 25 ? node.integer(name, -1) : -1;
  if (size < -1) invalid_graph("attribute '{}' is {}. Give a number of positions, or -1 for no bound.", name, size);
  return size;
}

Stage shown_stage(NodeInfo& node) {
  const int64_t mode = node.integer("qk_matmul_output_mode", 0);
  if (mode < 0 || mode > 3) invalid_graph("attribute 'qk_matmul_output_mode' is {}. Give 0, 1, 2 or 3.", mode);
  return static_cast<Stage>(mode);
}

/// The past, if any, followed by the new rows: in the output that presents them, if the node has it.
Tensor with_past(const Execution& op, const Tensor& rows, Input past, Output present) {
  if (!op.has_input(past) && !op.has_output(present)) return rows;
  const int64_t before = op.has_input(past) ? op.input(past).dim(2) : 0;
  Tensor all = op.has_output(present)
                   ? op.output(present)
                   : Tensor::allocate(rows.type(), {rows.dim(0), rows.dim(1), before + rows.dim(2), rows.dim(3)});
  if (before > 0) compute::copy(op.input(past), all.sliced(2, 0, before), op.threads());
  compute::copy(rows, all.sliced(2, before, rows.dim(2)), op.threads());
  return all;
}

/// Applies the mask and the window to all the scores, and notes the rows in which no key is left.
template <class T>
void mask_scores(const compute::Attention& attention, const Tensor& scores, std::span<bool> is_empty) {
  constexpr T kHidden = -std::numeric_limits<T>::infinity();
  const Tensor given = attention.mask != nullptr ? *attention.mask : Tensor::scalar(true);
  const bool is_bool = given.type() == ElementType::Bool;
  const Tensor mask =
      (is_bool ? given : compute::converted(given, scores.type(), single_thread())).broadcast_to(scores.shape());
  const int64_t step = mask.stride(3);
  const Shape rows = scores.shape().slice(0, 3);
  Progress progress;
  for (int64_t row = 0; row < std::ssize(is_empty); ++row) {
    progress.add(scores.dim(3) + 32);
    const Shape at = unravel(row, rows);
    const auto [first, end] = attention.window.visible(at[0], at[2], scores.dim(3));
    const int64_t start = (at[0] * mask.stride(0)) + (at[1] * mask.stride(1)) + (at[2] * mask.stride(2));
    T* const score = scores.mutable_data<T>() + (row * scores.dim(3));
    std::fill(score, score + first, kHidden);
    std::fill(score + end, score + scores.dim(3), kHidden);
    int64_t left = end - first;
    for (int64_t key = first; attention.mask != nullptr && key < end; ++key) {
      const int64_t element = start + (key * step);
      const T flagged = is_bool && mask.data<bool>()[element] ? 0 : kHidden;
      const T bias = is_bool ? flagged : mask.data<T>()[element];
      score[key] += bias;
      left -= bias == kHidden ? 1 : 0;
    }
    is_empty[row] = left == 0;
  }
}

class Attention final : public Kernel {
 public:
  explicit Attention(NodeInfo& node)
      : Kernel({.strided = {Q, K, V, Mask, PastKey, PastValue}, .computes_in_float32 = true}),
        heads_(optional_head_count(node, "q_num_heads")),
        kv_heads_(optional_head_count(node, "kv_num_heads")),
        scale_(node.has("scale") ? std::optional(node.number("scale")) : std::nullopt),
        softcap_(std::max(node.number("softcap", 0), 0.0F)),
        window_{.left = window_size(node, "left_window_size"), .right = window_size(node, "right_window_size")},
        shown_(shown_stage(node)),
        needs_float64_(node.element_type("softmax_precision", ElementType::Float32) == ElementType::Float64),
        pads_mask_of_one_key_(node.opset() >= 24) {
    if (node.flag("is_causal")) window_.right = 0;
    if (node.has_input(PastKey) != node.has_input(PastValue)) {
      invalid_graph("it has only one of past_key and past_value, which go together. Give both or neither.");
    }
    if (node.has_input(PastKey) && node.has_input(KeyCounts)) {
      invalid_graph(
          "it has both a past and nonpad_kv_seqlen, which is for a cache kept outside it. Remove one of them.");
    }
  }

  void infer(Inference& op) const override {
    const auto [q, k, v] = attention_dims(op, heads_, kv_heads_);
    const Dim batch = agreed(op, "batch size", Q, q.batch, K, k.batch);
    Dim keys = k.length;
    if (op.has_input(PastKey)) {
      op.expect_rank(PastKey, 4, "[batch, heads, past, size]");
      const Dim past = op.input(PastKey).dim(2);
      op.expect_dims(PastKey, {batch, k.heads, past, k.size});
      op.expect_dims(PastValue, {batch, k.heads, past, v.size});
      keys = past + keys;
    }
    const Dims scores{batch, q.heads, q.length, keys};
    if (op.has_input(Mask)) {
      Dims padded = op.input(Mask).dims;
      if (!padded.empty() && !known_less(keys, padded.back())) padded.back() = 1;
      check_mask(op, Mask, padded, scores);
    }
    if (op.has_input(KeyCounts)) check_key_counts(op, batch, keys);

    const ElementType type = op.input(Q).type;
    const bool is_flat = op.input(Q).rank() == 3;
    op.set_output(Y, type, is_flat ? Dims{batch, q.length, q.heads * v.size} : Dims{batch, q.heads, q.length, v.size});
    op.set_output(PresentKey, type, {batch, k.heads, keys, k.size});
    op.set_output(PresentValue, op.input(V).type, {batch, k.heads, keys, v.size});
    op.set_output(Scores, type, scores);
  }

  void execute(Execution& op) const override {
    compute::Attention attention{.q = by_heads(op.input(Q), heads_),
                                 .k = with_past(op, by_heads(op.input(K), kv_heads_), PastKey, PresentKey),
                                 .v = with_past(op, by_heads(op.input(V), kv_heads_), PastValue, PresentValue),
                                 .softcap = softcap_,
                                 .mask = op.optional_input(Mask),
                                 .window = window_,
                                 .zero_masked_rows = true};
    const double scale = scale_ ? *scale_ : default_scale(attention.q.dim(3));
    attention.scale = static_cast<float>(scale);
    const Scratch<int64_t> offsets(attention.q.dim(0));
    const Scratch<int64_t> key_counts(attention.q.dim(0));
    place_queries(op, attention, offsets.span(), key_counts.span());

    const bool is_wide =
        needs_float64_ || attention.q.type() == ElementType::Float64 || attention.v.type() == ElementType::Float64;
    if (op.has_output(Y)) attention.output = by_heads(op.output(Y), heads_);
    if (is_wide || op.has_output(Scores)) attend_plainly(op, attention, scale, is_wide);
    if (is_wide) return;
    Tensor float_mask;
    if (op.has_input(Mask) && !(kBool | kFloat32).contains(op.input(Mask).type())) {
      float_mask = compute::converted(op.input(Mask), ElementType::Float32, op.threads());
      attention.mask = &float_mask;
    }
    compute::attend(attention, op.threads());
  }

  int64_t multiply_adds(const Execution& op) const override {
    const int64_t keys = op.input(K).dim(-2) + (op.has_input(PastKey) ? op.input(PastKey).dim(2) : 0);
    return keys * (op.input(Q).size() + (op.has_output(Y) ? op.output(Y).size() : 0));
  }

 private:
  static void check_key_counts(const Inference& op, Dim batch, Dim keys) {
    op.expect_dims(KeyCounts, {batch});
    const Tensor* counts = op.contents(KeyCounts);
    for (int64_t b = 0; counts != nullptr && b < counts->size(); ++b) {
      const int64_t count = counts->integer_at(b);
      if (count >= 0 && !known_less(keys, count)) continue;
      invalid_argument("{}[{}] is {}, but '{}' holds {} keys. Give a count from 0 to that.", op.input_name(KeyCounts),
                       b, count, op.input_name(K), keys);
    }
  }

  void place_queries(const Execution& op, compute::Attention& attention, std::span<int64_t> offsets,
                     std::span<int64_t> key_counts) const {
    // A mask that is too short hides the keys beyond it.
    int64_t keys = attention.k.dim(2);
    if (const Tensor* mask = attention.mask; mask != nullptr && mask->rank() > 0) {
      if (mask->dim(-1) != 1 || pads_mask_of_one_key_) keys = std::min(keys, mask->dim(-1));
    }
    for (size_t b = 0; b < offsets.size(); ++b) {
      offsets[b] = op.has_input(PastKey) ? op.input(PastKey).dim(2) : 0;
      key_counts[b] = keys;
      if (!op.has_input(KeyCounts)) continue;
      const int64_t count = op.input(KeyCounts).data<int64_t>()[b];
      offsets[b] = count - attention.q.dim(2);
      key_counts[b] = std::min(keys, count);
    }
    attention.window.offsets = offsets;
    attention.window.key_counts = key_counts;
  }

  /// Fills `Scores`, and in float64 also `Y`.
  void attend_plainly(const Execution& op, const compute::Attention& attention, double scale, bool is_wide) const {
    const Threads& threads = op.threads();
    const ElementType type = is_wide ? ElementType::Float64 : ElementType::Float32;
    const bool is_in_place = !is_wide && op.output(Scores).type() == type;
    const Tensor scores =
        scaled_scores(compute::converted(attention.q, type, threads), compute::converted(attention.k, type, threads),
                      scale, threads, is_in_place ? &op.output(Scores) : nullptr);
    // Returns whether nothing later is wanted.
    const auto reach = [&](Stage stage) {
      if (stage == shown_ && op.has_output(Scores) && !is_in_place)
        compute::convert(scores, op.output(Scores), threads);
      return stage == shown_ && !is_wide;
    };
    dispatch<kNativeFloats>(type, [&]<class T>() {
      if (reach(Stage::Product)) return;
      if (softcap_ != 0) {
        T* const all = scores.mutable_data<T>();
        for_each_cancellably(scores.size(), 32, [&](int64_t i) { all[i] = softcap_ * std::tanh(all[i] / softcap_); });
      }
      if (reach(Stage::Capped)) return;
      const Scratch<bool> is_empty(element_count(scores.shape().slice(0, 3)));
      mask_scores<T>(attention, scores, is_empty.span());
      if (reach(Stage::Masked)) return;
      compute::softmax(scores, 3, 4, compute::SoftmaxForm::Probabilities, scores, threads);
      for (int64_t row = 0; row < is_empty.size(); ++row) {
        if (is_empty[row]) std::fill_n(scores.mutable_data<T>() + (row * scores.dim(3)), scores.dim(3), T{0});
      }
      reach(Stage::Weights);
    });
    if (is_wide && op.has_output(Y))
      weigh_values(scores, compute::converted(attention.v, type, threads), attention.output, threads);
  }

  int64_t heads_;
  int64_t kv_heads_;
  std::optional<float> scale_;
  float softcap_;
  compute::AttentionWindow window_;
  Stage shown_;
  bool needs_float64_;
  bool pads_mask_of_one_key_;
};

}  // namespace

void add_attention_operators(Registry& registry) {
  constexpr Parameter kMask = optional(kNumbers | kBool);
  registry
      .add("Attention", opsets(23, 23), {kFloats, like(Q), kFloats, kMask, optional(like(K)), optional(like(V))},
           make<Attention>, 4)
      .is(SumsProducts);
  registry
      .add("Attention", since(24),
           {kFloats, like(Q), kFloats, kMask, optional(like(K)), optional(like(V)), optional(kInt64)}, make<Attention>,
           4)
      .is(SumsProducts);
}

}  // namespace ortolan::impl::cpu
