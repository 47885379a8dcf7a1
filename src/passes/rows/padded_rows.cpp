// Rows that attention's masks hide, and that reach no output, need not exist. This rule finds the nodes of which only
// the other, "live" rows are needed, and runs them on those alone: [batch, length, n] becomes [1, live rows, n].
// Which rows are live is decided in each call, from the masks' values and a bound on the scores.

#include <algorithm>

#include "passes/fusion/attention_node.h"
#include "passes/query.h"
#include "passes/rewrite.h"
#include "passes/rows/region.h"
#include "passes/rows/score_bounds.h"

namespace ortolan::impl::passes {
namespace {

using enum ops::Attention::Input;

/// The rows of the keys of an Attention node that could do without those that its mask hides.
std::optional<Rows> maskable_keys(const ir::Node& node) {
  if (!node.is(ops::Attention::kName) || !node.output()->fact.is_tensor()) return std::nullopt;
  const AttentionNode attention(node);
  const std::optional<Rows> rows = Rows::of(attention[K]);
  if (!rows || !rows->fit(attention[V]) || !follow_from_inputs({rows->batch, rows->length})) return std::nullopt;
  // Causality may hide from a query all the keys that the mask leaves it, and it then attends to masked ones.
  if (attention[Mask] == nullptr || attention[Mask]->constant() || attention.causal || attention[KeyLive] != nullptr)
    return std::nullopt;
  return rows;
}

/// For the Mul of a masked sum, the input that weights whole rows.
ir::Value* row_weights(const ir::Node& node, const Rows& rows) {
  const ir::Node* user = node.is("Mul") ? sole_user(node.output()) : nullptr;
  if (user == nullptr || !user->is("ReduceSum") || !rows.fit(node.input(0)) || !rows.fit(node.input(1))) return nullptr;
  const bool first = node.input(0)->fact.dim(-1).is(1);
  return first != node.input(1)->fact.dim(-1).is(1) ? node.input(first ? 0 : 1) : nullptr;
}

class Packing {
 public:
  Packing(Patch& patch, const Rows& rows, bool skips_in_outputs)
      : patch_(&patch),
        rows_(rows),
        region_(rows, patch.compilation()),
        bounds_(affected_, attentions_, patch.compilation()),
        trusts_masks_(skips_in_outputs) {
    for (ir::Node* node : patch.graph().nodes()) {
      if (const std::optional<Rows> keys = maskable_keys(*node); keys && rows.fit(node->input(K))) {
        attentions_.insert(node);
        region_.admit_read(node->input(K));
        region_.admit_read(node->input(V));
      } else if (selects_rows(*node) && rows.fit(node->input(0))) {
        admit_partial_read(*node, node->input(0));
      } else if (const ir::Value* weights = row_weights(*node, rows)) {
        admit_partial_read(*node, node->input(weights == node->input(0) ? 1 : 0));
      }
    }
    for (ir::Value* output : patch.graph().outputs()) {
      if (skips_in_outputs && rows.fit(output)) region_.admit_output(output);
    }
    std::erase_if(partial_reads_, [&](const PartialRead& read) { return !region_.contains(read.value->producer()); });
  }

  bool build() {
    if (!region_.has_matrix_product()) return false;
    const std::vector<ir::Node*> nodes = patch_->graph().nodes();
    if (!is_packable(nodes)) return patch_->refuse("Skipping padding", "a mask or a query does not suit packed rows");
    if (!trusts_masks_ && !prove_padding_harmless(nodes))
      return patch_->refuse("Skipping padding", "nothing bounds the scores of padded rows, or keeps them finite");
    live_ = add_live_rows(nodes);
    ir::Value* flat = patch_->reshape(live_, {rows_.batch * rows_.length});
    positions_ = patch_->add({"Squeeze"}, {patch_->add({"NonZero"}, {flat}), patch_->integers({0})});
    for (ir::Node* node : nodes) {
      if (attentions_.contains(node) || (region_.contains(node) && node->is(ops::Attention::kName))) {
        rebuild_attention(*node);
      } else if (region_.contains(node)) {
        region_.rebuild(*patch_, *node, [&](ir::Value* input) { return packed(input); }, packed_);
      }
    }
    for (const PartialRead& read : partial_reads_) unpack(read.value);
    for (ir::Value* output : patch_->graph().outputs()) {
      if (region_.contains(output->producer())) unpack(output);
    }
    patch_->needs_sorting();
    return true;
  }

 private:
  /// A node outside the region that needs only some rows of a value: they are made live.
  struct PartialRead {
    ir::Node* reader;
    ir::Value* value;
  };

  void admit_partial_read(ir::Node& reader, ir::Value* value) {
    partial_reads_.push_back({&reader, value});
    region_.admit_read(value);
  }

  /// The live rows must be known before anything is packed, and packed queries need their heads side by side.
  bool is_packable(const std::vector<ir::Node*>& nodes) {
    const auto is_affected = [&](const ir::Value* value) {
      return value != nullptr && affected_.contains(value->producer());
    };
    for (const ir::Node* node : nodes) {
      if (attentions_.contains(node) && is_affected(node->input(Mask))) return false;
      if (region_.contains(node) && node->is(ops::Attention::kName) && !rows_.fit(node->input(Q))) return false;
      if (attentions_.contains(node) || region_.contains(node) || std::ranges::any_of(node->inputs(), is_affected) ||
          std::ranges::any_of(node->captures(), is_affected)) {
        affected_.insert(node);
      }
    }
    return std::ranges::none_of(partial_reads_, [&](const PartialRead& read) {
      return is_affected(read.reader->input(read.reader->input(0) == read.value ? 1 : 0));
    });
  }

  bool prove_padding_harmless(const std::vector<ir::Node*>& nodes) {
    // A weighted sum multiplies the other rows by zero.
    const auto is_finite = [&](const PartialRead& read) {
      return selects_rows(*read.reader) || bounds_.prove_finite(read.value);
    };
    const auto ignores_padding = [&](const ir::Node* node) {
      if (!attentions_.contains(node)) return true;
      const AttentionNode attention(*node);
      return bounds_.prove_finite(attention[K]) && bounds_.prove_finite(attention[V]) &&
             bounds_.bound_scores(attention);
    };
    return std::ranges::all_of(partial_reads_, is_finite) && std::ranges::all_of(nodes, ignores_padding);
  }

  /// Float32, with an axis for the samples in front.
  ir::Value* by_samples(ir::Value* value) {
    if (!is_float32(value)) value = patch_->cast(value, ElementType::Float32);
    const bool has_axis = value->fact.rank() == 3 && known_equal(value->fact.dim(0), rows_.batch);
    return has_axis ? value : patch_->add({"Unsqueeze"}, {value, patch_->integers({0})});
  }

  /// Bool, and broadcasts to [batch, length].
  ir::Value* add_rows_read_by(const ir::Node& reader) {
    if (ir::Value* weights = row_weights(reader, rows_)) {
      ir::Value* counts = patch_->cast(weights, ElementType::Bool);
      return patch_->reshape(counts, {rows_.batch, rows_.length});
    }
    ir::Value* positions = add_selected_positions(*patch_, reader);
    ir::Value* none =
        patch_->add({"Expand"}, {patch_->constant(Tensor::scalar(false)), patch_->integers({rows_.length})});
    ir::Value* marks =
        patch_->add({"Expand"}, {patch_->constant(Tensor::scalar(true)), patch_->add({"Shape"}, {positions})});
    return patch_->add({"ScatterElements"}, {none, positions, marks});
  }

  ir::Value* add_live_rows(const std::vector<ir::Node*>& nodes) {
    ir::Value* live = nullptr;
    const auto include = [&](ir::Value* more) { live = live != nullptr ? patch_->add({"Or"}, {live, more}) : more; };
    std::vector<ir::Value*> inputs{nullptr, patch_->integers({rows_.batch, rows_.length})};
    for (ir::Value* value : bounds_.measured()) inputs.push_back(by_samples(value));
    std::unordered_set<const ir::Value*> masks;
    for (const ir::Node* node : nodes) {
      if (!attentions_.contains(node)) continue;
      ir::Value* mask = inputs[ops::VisibleKeys::Mask] = node->input(Mask);
      if (masks.insert(mask).second) include(patch_->add(ops::write(ops::VisibleKeys{bounds_.coefficients()}), inputs));
    }
    for (const PartialRead& read : partial_reads_) include(add_rows_read_by(*read.reader));
    return live;
  }

  ir::Value* packed(ir::Value* value) {
    ir::Value*& result = packed_[value];
    if (result == nullptr) result = patch_->add(ops::named(ops::kPackRows), {value, positions_});
    return result;
  }

  void unpack(ir::Value* value) {
    if (unpacked_.insert(value).second)
      patch_->replace(value, patch_->add(ops::named(ops::kUnpackRows), {packed(value), live_}));
  }

  void rebuild_attention(ir::Node& node) {
    AttentionNode attention(node);
    if (attentions_.contains(&node)) {
      attention[K] = packed(attention[K]);
      attention[V] = packed(attention[V]);
      attention[KeyLive] = live_;
    }
    if (!region_.contains(&node)) {
      patch_->replace(node.output(), attention.add_to(*patch_, &node));
      return;
    }
    attention[Q] = packed(attention[Q]);
    attention[QueryLive] = live_;
    packed_[node.output()] = attention.add_to(*patch_, &node);
  }

  Patch* patch_;
  Rows rows_;
  Region region_;
  NodeSet attentions_;
  /// The nodes that depend on which rows are live.
  NodeSet affected_;
  ScoreBounds bounds_;
  /// With `skip_padding`, the caller has said that what a mask hides is padding.
  bool trusts_masks_;
  std::vector<PartialRead> partial_reads_;
  ir::Value* live_ = nullptr;
  ir::Value* positions_ = nullptr;
  Region::Reduced packed_;
  std::unordered_set<const ir::Value*> unpacked_;
};

bool pack_live_rows(Patch& patch, ir::Node& node) {
  const std::optional<Rows> rows = maskable_keys(node);
  const Compilation& compilation = patch.compilation();
  const bool skips_padding = compilation.options().skip_padding && compilation.main_graph == &patch.graph();
  return rows && Packing(patch, *rows, skips_padding).build();
}

}  // namespace

void add_padded_rows_rules(Rules& rules) { rules.push_back({ops::Attention::kName, pack_live_rows}); }

}  // namespace ortolan::impl::passes
