// com.microsoft's Attention and MultiHeadAttention, spelled with the standard Attention.

#include "passes/lowering/attention.h"

#include <algorithm>
#include <array>
#include <limits>

#include "passes/lowering/cache_buffer.h"
#include "passes/rewrite.h"
#include "provider/attribute_checks.h"

namespace ortolan::impl::passes {
namespace {

struct Operands {
  /// All [batch, length, heads * size], or all [batch, heads, length, size].
  ir::Value* query;
  ir::Value* key;
  ir::Value* value;
  // Each may be null.
  ir::Value* mask = nullptr;
  ir::Value* bias = nullptr;
  ir::Value* past_key = nullptr;
  ir::Value* past_value = nullptr;
  /// With a length, the past is a pair of `CacheBuffer`s.
  ir::Value* past_length = nullptr;
  ir::Value* beams = nullptr;
  /// Whether a mask of shape [batch or 1, 1] stands for none.
  bool one_column_hides_nothing = false;
};

enum Result : uint8_t { Y, PresentKey, PresentValue, Scores, ResultCount };
using Results = std::array<ir::Value*, ResultCount>;

/// The last in which Attention broadcasts a mask of one column, and does not pad it.
constexpr int kBroadcastingOpset = 23;
constexpr float kLowest = std::numeric_limits<float>::lowest();

[[noreturn]] void fail_unsupported(const char* feature) {
  fail(ErrorCode::NotImplemented, "it uses {}, which Ortolan lacks. Export the model for the CPU, without that.",
       feature);
}

/// Null if there is no past.
ir::Value* past_length(const Lowering& op, const Operands& operands) {
  return operands.past_key != nullptr ? op.size(operands.past_key, 2) : nullptr;
}

ir::Value* key_positions(const Lowering& op, const Operands& operands) {
  return op.positions(op.sum(op.size(operands.key, -2), past_length(op, operands)));
}

/// Bool [batch, keys], from the end of each sequence; if there are twice as many numbers, their starts follow.
ir::Value* keys_within_bounds(const Lowering& op, const Operands& operands) {
  ir::Value* batch = op.size(operands.query, 0);
  ir::Value* positions = key_positions(op, operands);
  ir::Value* bounds = op.cast(operands.mask, ElementType::Int64);
  ir::Value* count = op.size(bounds, 0);
  const auto column = [&](ir::Value* first, ir::Value* end) {
    ir::Value* shape = op.add("Concat", {batch, op.list({1})}, {{"axis", int64_t{0}}});
    return op.add("Reshape", {op.add("Slice", {bounds, first, end}), shape});
  };
  ir::Value* has_starts = op.add("Equal", {count, op.sum(batch, batch)});
  ir::Value* starts = op.add("Where", {has_starts, column(op.add("Sub", {count, batch}), count), op.integer(0)});
  return op.add(
      "And", {op.add("GreaterOrEqual", {positions, starts}), op.add("Less", {positions, column(op.list({0}), batch)})});
}

float hidden_score(Lowering& op) { return op.attributes.number("mask_filter_value", -10000); }

/// In float32, whose range the number for hidden keys may need.
ir::Value* additive_mask(Lowering& op, const Operands& operands) {
  ir::Value* mask = operands.mask;
  if (mask == nullptr) return nullptr;
  const int rank = mask->fact.rank();
  if (rank < 1 || rank > 3) fail_unsupported("a mask whose rank is not 1, 2 or 3");
  ir::Value* visible = rank == 1 ? keys_within_bounds(op, operands) : op.add("Greater", {mask, op.number(0, mask)});
  if (rank == 2 && operands.one_column_hides_nothing)
    visible = op.add("Or", {visible, op.add("Equal", {op.size(mask, 1), op.integer(1)})});
  visible = op.add("Unsqueeze", {visible, op.list(rank == 3 ? Dims{1} : Dims{1, 2})});
  return op.add("Where", {visible, op.scalar(0), op.scalar(hidden_score(op))});
}

/// `unidirectional` puts the lowest float in place of the mask of each key that comes after its query. Queries count on
/// from the past, but the last one sees all keys. `mask` may be null.
ir::Value* with_future_hidden(const Lowering& op, const Operands& operands, ir::Value* mask) {
  ir::Value* count = op.size(operands.query, -2);
  ir::Value* queries = op.add("Unsqueeze", {op.positions(count), op.list({1})});
  ir::Value* is_later = op.add("Greater", {key_positions(op, operands), op.sum(queries, past_length(op, operands))});
  ir::Value* is_hidden = op.add("And", {is_later, op.add("Less", {op.sum(queries, op.integer(1)), count})});
  return op.add("Where", {is_hidden, op.scalar(kLowest), mask != nullptr ? mask : op.scalar(0)});
}

/// Whether the standard's `is_causal` does the same: queries and new keys are as many, and none is lowered so far that
/// the hidden ones could compete with it.
bool is_plainly_causal(Lowering& op, const Operands& operands) {
  const Fact& query = operands.query->fact;
  const Fact& key = operands.key->fact;
  return query.rank() > 2 && key.rank() > 2 && known_equal(query.dim(-2), key.dim(-2)) && operands.bias == nullptr &&
         (operands.mask == nullptr || hidden_score(op) > kLowest);
}

/// Gives the first `output_count` results.
Results attend_to_past(Lowering& op, const Operands& operands, size_t output_count) {
  const int64_t heads = read_at_least(op.attributes, "num_heads", 1);
  ir::Attributes settings;
  ir::Value* mask = additive_mask(op, operands);
  if (op.attributes.integer("unidirectional", 0) == 1) {
    if (output_count <= Scores && is_plainly_causal(op, operands)) {
      settings.emplace_back("is_causal", int64_t{1});
    } else {
      mask = with_future_hidden(op, operands, mask);
    }
  }
  if (operands.bias != nullptr) mask = op.sum(mask, op.cast(operands.bias, ElementType::Float32));
  if (operands.query->fact.rank() != 4)
    settings.insert(settings.end(), {{"q_num_heads", heads}, {"kv_num_heads", heads}});
  if (const float scale = op.attributes.number("scale", 0); scale != 0) settings.emplace_back("scale", scale);
  if (output_count > Scores) settings.emplace_back("qk_matmul_output_mode", int64_t{2});
  const ir::Node& node = op.add_node(
      "Attention", {operands.query, operands.key, operands.value, mask, operands.past_key, operands.past_value},
      std::move(settings), output_count, kBroadcastingOpset);
  Results results{};
  std::ranges::copy(node.outputs(), results.begin());
  return results;
}

/// From [batch, length, heads * size] to [batch, heads, length, size].
ir::Value* split_heads(Lowering& op, ir::Value* x) {
  ir::Value* shape = op.list({0, 0, read_at_least(op.attributes, "num_heads", 1), -1});
  return op.transpose(op.add("Reshape", {x, shape}), {0, 2, 1, 3});
}

Results attend(Lowering& op, Operands operands, size_t output_count) {
  if (operands.past_length == nullptr || operands.past_key == nullptr || operands.past_value == nullptr) {
    return attend_to_past(op, operands, output_count);
  }
  if (operands.key->fact.rank() == 4)
    invalid_graph("it has a past, and also keys that come by heads, as a past does. Give only one of them.");
  const CacheBuffer keys{operands.past_key, operands.past_length, operands.beams};
  const CacheBuffer values{operands.past_value, operands.past_length, operands.beams};
  operands.past_key = keys.past(op);
  operands.past_value = values.past(op);
  Results results = attend_to_past(op, operands, output_count > Scores ? ResultCount : 1);
  results[PresentKey] = keys.present(op, split_heads(op, operands.key));
  results[PresentValue] = values.present(op, split_heads(op, operands.value));
  return results;
}

ir::Value* select(const Lowering& op, ir::Value* x, int64_t axis, int64_t index) {
  return op.add("Gather", {x, op.integer(index)}, {{"axis", axis}});
}

bool packed_attention(Lowering& op) {
  enum Input : uint8_t { X, Weights, Bias, Mask, Past, AttentionBias, PastLength };
  if (!op.knows_ranks()) return false;
  attend_to_projection(op, op.sum(op.add("MatMul", {op.input(X), op.input(Weights)}), op.input(Bias)),
                       {op.input(Mask), op.input(Past), op.input(AttentionBias), op.input(PastLength)});
  return true;
}

ir::Value* merge_heads(const Lowering& op, ir::Value* x) { return op.add("Reshape", {x, op.list({0, 0, -1})}); }

/// Takes apart queries, keys and values that come interleaved, as [batch, length, heads, 3 or 2, size].
void unpack(const Lowering& op, Operands& operands) {
  const auto part = [&](ir::Value* packed, int64_t index) { return merge_heads(op, select(op, packed, 3, index)); };
  if (ir::Value* all = operands.query; all->fact.rank() == 5) {
    operands.query = part(all, 0);
    operands.key = part(all, 1);
    operands.value = part(all, 2);
  } else if (ir::Value* both = operands.key; both != nullptr && both->fact.rank() == 5) {
    operands.key = part(both, 0);
    operands.value = part(both, 1);
  } else if (operands.key == nullptr || operands.value == nullptr) {
    invalid_graph("it lacks keys or values, and they are not packed into another input. Give both.");
  }
}

void add_biases(const Lowering& op, ir::Value* biases, bool only_to_queries, Operands& operands) {
  ir::Value* key_start = op.size(operands.query, -1);
  ir::Value* value_start = op.sum(key_start, key_start);
  operands.query = op.sum(operands.query, op.add("Slice", {biases, op.list({0}), key_start}));
  if (only_to_queries) return;
  operands.key = op.sum(operands.key, op.add("Slice", {biases, key_start, value_start}));
  operands.value = op.sum(operands.value, op.add("Slice", {biases, value_start, op.size(biases, 0)}));
}

bool multi_head_attention(Lowering& op) {
  enum Input : uint8_t { Q, K, V, Bias, Mask, AttentionBias, PastKey, PastValue, PastLength, Beams };
  if (!op.knows_ranks()) return false;
  Operands operands{
      op.input(Q),       op.input(K),         op.input(V),          op.input(Mask), op.input(AttentionBias),
      op.input(PastKey), op.input(PastValue), op.input(PastLength), op.input(Beams)};
  // Keys and values that come by heads are a cache, which has had its biases.
  const bool by_heads = operands.key != nullptr && operands.key->fact.rank() == 4;
  unpack(op, operands);
  if (op.input(Bias) != nullptr) add_biases(op, op.input(Bias), by_heads, operands);
  if (by_heads) operands.query = split_heads(op, operands.query);
  size_t count = ResultCount;
  while (count > 1 && !op.wants(count - 1)) --count;
  Results results = attend(op, operands, count);
  if (by_heads) results[Y] = merge_heads(op, op.transpose(results[Y], {0, 2, 1, 3}));
  for (size_t i = 0; i < count; ++i) op.set_output(i, results[i]);
  return true;
}

}  // namespace

void attend_to_projection(Lowering& op, ir::Value* projected, const PackedAttentionInputs& inputs) {
  if (op.attributes.flag("do_rotary")) fail_unsupported("do_rotary");
  const bool shares_buffer = op.attributes.flag("past_present_share_buffer") && inputs.past != nullptr;
  if (shares_buffer && inputs.past_length == nullptr) {
    invalid_graph(
        "it sets past_present_share_buffer, but does not say how much of the past is filled. Give "
        "past_sequence_length, or clear the attribute.");
  }
  const std::span<const int64_t> sizes = op.attributes.integers("qkv_hidden_sizes");
  ir::Attributes settings{{"axis", int64_t{2}}};
  if (sizes.empty()) {
    settings.emplace_back("num_outputs", int64_t{3});
  } else {
    expect_length("qkv_hidden_sizes", sizes.size(), 3, "queries, keys and values");
  }
  const ir::Node& parts =
      op.add_node("Split", {projected, sizes.empty() ? nullptr : op.list(Dims(sizes))}, std::move(settings), 3);
  Operands operands{parts.output(0), parts.output(1), parts.output(2), inputs.mask, inputs.bias};
  operands.one_column_hides_nothing = true;
  if (inputs.past != nullptr) {
    operands.past_key = select(op, inputs.past, 0, 0);
    operands.past_value = select(op, inputs.past, 0, 1);
  }
  if (shares_buffer) operands.past_length = inputs.past_length;
  const Results results = attend(op, operands, op.wants(1) ? 3 : 1);
  op.set_output(0, results[Y]);
  if (!op.wants(1)) return;
  const auto lifted = [&](Result result) { return op.add("Unsqueeze", {results[result], op.list({0})}); };
  op.set_output(1, op.add("Concat", {lifted(PresentKey), lifted(PresentValue)}, {{"axis", int64_t{0}}}));
}

void add_attention_lowering_rules(Rules& rules) {
  rules.push_back({microsoft("Attention"), lower_by<packed_attention>});
  rules.push_back({microsoft("MultiHeadAttention"), lower_by<multi_head_attention>});
}

}  // namespace ortolan::impl::passes
