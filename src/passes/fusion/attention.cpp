// Recognises the core of attention, softmax(scores) @ values. attention_operands.cpp then takes in what surrounds it.

#include <algorithm>
#include <array>
#include <cmath>

#include "passes/fusion/attention_node.h"
#include "passes/pattern.h"
#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

using enum ops::Attention::Input;

constexpr const char* kWhat = "Attention";

/// What happens to queries @ keys on the way to the softmax, in any order and number.
struct Scores {
  /// Either `value` is added, or `fill` replaces the scores wherever the bool `value` equals `fill_where`.
  struct Mask {
    ir::Value* value;
    float scale;
    std::optional<float> fill;
    bool fill_where = false;
  };

  const ir::Node* product = nullptr;
  float scale = 1;
  float softcap = 0;
  /// From the softmax back to the product.
  std::vector<Mask> masks;
};

/// Follows `value` back to the MatMul of queries and keys, adding to `outer` each step that it passes.
std::optional<Scores> trace_scores(ir::Value* value, Scores outer, int steps_left = 8) {
  static const Pattern inner = any();
  static const Pattern number = any_scalar();
  static const Pattern condition = any();
  static const Pattern tanh = op("Tanh", {inner});
  static const Pattern scaled = either({inner * number, inner / number});
  static const Pattern filled =
      either({op("Where", {condition, inner, number}), op("Where", {condition, number, inner})});
  const ir::Node* node = value->producer();
  if (node == nullptr || steps_left == 0 || sole_user(value) == nullptr) return std::nullopt;
  const auto go_on = [&](ir::Value* next, const Scores& scores) { return trace_scores(next, scores, steps_left - 1); };

  if (node->is("MatMul")) {
    outer.product = node;
    return outer;
  }
  if (const auto found = match(scaled, value)) {
    outer.scale = node->is("Mul") ? outer.scale * found->number(number) : outer.scale / found->number(number);
    return AttentionNode::takes_scale(outer.scale) ? go_on((*found)[inner], outer) : std::nullopt;
  }
  if (outer.softcap != 0) return std::nullopt;
  if (const auto found = match(tanh, value)) {
    // cap * tanh(x) is cap * tanh(cap * x / cap), so the scale so far serves as both.
    outer.softcap = outer.scale;
    return go_on((*found)[inner], outer);
  }
  if (const auto found = match(filled, value)) {
    outer.masks.push_back(
        {(*found)[condition], 1, found->number(number) * outer.scale, node->input(2) == (*found)[inner]});
    return go_on((*found)[inner], outer);
  }
  // To scale a term by itself would magnify the rounding of a sum that cancels, or overflow where the sum does not.
  if (!node->is("Add") || outer.scale > 1 || node->input(0) == node->input(1)) return std::nullopt;
  for (const size_t side : {0, 1}) {
    Scores scores = outer;
    scores.masks.push_back({node->input(1 - side), outer.scale});
    if (auto traced = go_on(node->input(side), scores)) return traced;
  }
  return std::nullopt;
}

/// All the masks as one term; null if there are none. A fill wipes out the masks that came before it.
ir::Value* add_mask(Patch& patch, const Scores& scores) {
  ir::Value* sum = nullptr;
  for (auto mask = scores.masks.rbegin(); mask != scores.masks.rend(); ++mask) {
    if (mask->fill) {
      ir::Value* fill = patch.scalar(*mask->fill);
      ir::Value* kept = sum != nullptr ? sum : patch.scalar(0);
      sum = patch.add({"Where"}, {mask->value, mask->fill_where ? fill : kept, mask->fill_where ? kept : fill});
      continue;
    }
    ir::Value* term = mask->scale != 1 ? patch.add({"Mul"}, {mask->value, patch.scalar(mask->scale)}) : mask->value;
    sum = sum != nullptr ? patch.add({"Add"}, {sum, term}) : term;
  }
  return sum;
}

/// Bool: the scores that no fill replaces. Null if there is no fill.
ir::Value* add_keep(Patch& patch, const Scores& scores) {
  ir::Value* keep = nullptr;
  for (const Scores::Mask& mask : scores.masks) {
    if (!mask.fill) continue;
    ir::Value* spared = mask.fill_where ? patch.add({"Not"}, {mask.value}) : mask.value;
    keep = keep != nullptr ? patch.add({"And"}, {keep, spared}) : spared;
  }
  return keep;
}

/// [batch, queries, heads * size] as [batch, heads, queries, size]. The model's own Transpose and Reshape cancel this.
bool replace_with_heads_apart(Patch& patch, ir::Value* result, const Dims& dims) {
  const Dims split{dims[0], dims[2], dims[1], dims[3]};
  if (!can_spell(split)) return patch.refuse(kWhat, "too many of its sizes depend on data");
  return patch.replace(patch.transpose(patch.reshape(result, split), {0, 2, 1, 3}));
}

bool have_fixed_heads(const Fact& query, const Fact& key, const Fact& value) {
  if (query.rank() == 3) return true;
  return query.dim(1).is_constant() && query.dim(1).value() > 0 && known_equal(key.dim(1), value.dim(1)) &&
         (key.dim(1).is(1) || known_equal(key.dim(1), query.dim(1)));
}

bool fuse_spelled_out(Patch& patch, ir::Node& node) {
  static const Pattern logits = any();
  static const Pattern softmax = op("Softmax", {logits});
  static const Pattern guarded = op("Where", {op("IsNaN", {softmax}), 0.0, softmax});
  static const Pattern attend = op("MatMul", {either({softmax, guarded}), any()});
  const auto found = match_to_fuse(attend, node.output(), patch, kWhat);
  if (!found) return false;
  if (!works_on_last_axis(found->node(softmax))) return patch.refuse(kWhat, "its Softmax is not over the last axis");
  const std::optional<Scores> scores = trace_scores((*found)[logits], {});
  if (!scores) {
    return patch.refuse(kWhat,
                        "its scores are needed elsewhere, or are more than a product with scales, masks and a cap");
  }

  AttentionNode attention;
  attention[Q] = scores->product->input(0);
  attention[V] = node.input(1);
  const Fact& query = attention[Q]->fact;
  const Fact& key = scores->product->input(1)->fact;
  const Fact& value = attention[V]->fact;
  const Dims& score_dims = scores->product->output()->fact.dims;
  const int rank = query.rank();
  if ((rank != 3 && rank != 4) || key.rank() != rank || value.rank() != rank || node.output()->fact.rank() != rank ||
      !assume_equal(key.dim(0), query.dim(0)) || !assume_equal(value.dim(0), query.dim(0)) ||
      !have_fixed_heads(query, key, value)) {
    return patch.refuse(
        kWhat, format("queries {}, keys {} and values {} do not share a batch and a fixed number of heads", query.dims,
                      key.dims, value.dims));
  }
  for (const Scores::Mask& mask : scores->masks) {
    if (broadcasts_to(mask.value->fact.dims, score_dims)) continue;
    return patch.refuse(kWhat, format("mask {} may enlarge scores {}", mask.value->fact.dims, score_dims));
  }

  attention[K] = patch.transpose(scores->product->input(1), rank == 4 ? Axes{0, 1, 3, 2} : Axes{0, 2, 1});
  attention[Mask] = add_mask(patch, *scores);
  attention[Keep] = add_keep(patch, *scores);
  attention.scale = scores->scale;
  attention.softcap = scores->softcap;
  attention.zero_nan_weights = (*found)[guarded] != nullptr;
  if (rank == 4) {
    attention.heads = query.dim(1).value();
    attention.kv_heads = key.dim(1).is(1) ? 1 : attention.heads;
    return replace_with_heads_apart(patch, attention.add_to(patch), node.output()->fact.dims);
  }
  for (ir::Value** mask : {&attention[Mask], &attention[Keep]}) {
    if (*mask != nullptr && (*mask)->fact.rank() == 3) *mask = patch.add({"Unsqueeze"}, {*mask, patch.integers({1})});
  }
  return patch.replace(attention.add_to(patch));
}

/// The standard operator has a kernel of its own, but its plain uses gain from the rules for the fused node.
bool lower_standard_operator(Patch& patch, ir::Node& node) {
  if (node.inputs().size() > 4 || !only_first_output_is_used(node) || !is_float32(node.output())) {
    return false;
  }
  const auto is_plain = [](const ir::Attribute& attribute) {
    constexpr std::array<std::string_view, 5> kUnderstood{"is_causal", "kv_num_heads", "q_num_heads", "scale",
                                                          "qk_matmul_output_mode"};
    return std::ranges::count(kUnderstood, attribute.name()) > 0 ||
           (attribute.name() == "softcap" && ir::same_value(attribute.value(), 0.0F));
  };
  if (!std::ranges::all_of(node.op.attributes, is_plain) || !is_float32(node.input(2))) return false;

  AttentionNode attention;
  attention[Q] = node.input(0);
  attention[K] = node.input(1);
  attention[V] = node.input(2);
  attention[Mask] = node.input(3);
  const Fact& query = attention[Q]->fact;
  const Fact& key = attention[K]->fact;
  const bool heads_apart = query.rank() == 4;
  if (!query.dim(-1).is_constant() || key.rank() != query.rank()) return false;
  if (heads_apart && !(query.dim(1).is_constant() && key.dim(1).is_constant())) return false;
  attention.heads = heads_apart ? query.dim(1).value() : node.attribute<int64_t>("q_num_heads", 0);
  attention.kv_heads = heads_apart ? key.dim(1).value() : node.attribute<int64_t>("kv_num_heads", 0);
  if (attention.heads <= 0 || attention.kv_heads <= 0) return false;
  const int64_t head_size = query.dim(-1).value() / (heads_apart ? 1 : attention.heads);
  attention.scale = node.attribute("scale", 1 / std::sqrt(static_cast<float>(head_size)));
  attention.causal = node.attribute<int64_t>("is_causal", 0) != 0;
  attention.zero_masked_rows = true;
  if (attention.causal && !known_equal(query.dim(-2), key.dim(-2))) return false;
  // The standard pads a mask that is shorter than the keys, where the fused node would broadcast it.
  if (const ir::Value* mask = attention[Mask];
      mask != nullptr && !((kFloat32 | kBool).contains(mask->fact.type) && mask->fact.rank() > 0 &&
                           assume_equal(mask->fact.dim(-1), key.dim(-2)))) {
    return false;
  }
  ir::Value* result = attention.add_to(patch);
  return heads_apart ? replace_with_heads_apart(patch, result, node.output()->fact.dims) : patch.replace(result);
}

}  // namespace

void add_attention_rules(Rules& rules) {
  rules.push_back({"MatMul", fuse_spelled_out});
  rules.push_back({"Attention", lower_standard_operator});
}

}  // namespace ortolan::impl::passes
