// A classifier reads one row of its last layer. This rule selects the rows first, and computes only those.

#include "passes/fusion/attention_node.h"
#include "passes/rewrite.h"
#include "passes/rows/region.h"

namespace ortolan::impl::passes {
namespace {

using enum ops::Attention::Input;

/// Builds the region's values for the selected rows alone.
class Selection {
 public:
  Selection(Patch& patch, const Region& region, ir::Value* positions) : patch_(&patch), positions_(positions) {
    for (ir::Node* node : region.nodes()) {
      if (node->is(ops::Attention::kName)) {
        rebuild_attention(*node);
      } else {
        region.rebuild(patch, *node, [&](ir::Value* input) { return of(input); }, selected_);
      }
    }
  }

  /// Rows lie along the last axis but one, in activations, in queries with their heads apart and in masks alike.
  ir::Value* of(ir::Value* value) {
    ir::Value*& selected = selected_[value];
    if (selected == nullptr) selected = patch_->add({"Gather", {{"axis", int64_t{-2}}}}, {value, positions_});
    return selected;
  }

 private:
  ir::Value* of_mask(ir::Value* mask, Dim queries) {
    if (mask == nullptr || mask->fact.rank() < 2 || mask->fact.dim(-2).is(1)) return mask;
    // Unless its size is known, the axis may yet be one that broadcasts.
    const bool is_whole = known_equal(mask->fact.dim(-2), queries);
    return of(is_whole ? mask : patch_->add({"Expand"}, {mask, patch_->integers({queries, 1})}));
  }

  void rebuild_attention(ir::Node& node) {
    AttentionNode attention(node);
    attention[Q] = of(attention[Q]);
    const Dim queries = node.output()->fact.dim(1);
    attention[Mask] = of_mask(attention[Mask], queries);
    attention[Keep] = of_mask(attention[Keep], queries);
    selected_[node.output()] = attention.add_to(*patch_, &node);
  }

  Patch* patch_;
  ir::Value* positions_;
  Region::Reduced selected_;
};

bool select_early(Patch& patch, ir::Node& node) {
  if (!selects_rows(node)) return false;
  const Rows rows = *Rows::of(node.input(0));
  Region region(rows, patch.compilation());
  region.admit_read(node.input(0));
  if (!region.has_matrix_product()) return false;

  ir::Value* positions = add_selected_positions(patch, node);
  constexpr int64_t kFewRows = 64;
  const Dim count = positions->fact.size();
  const bool saves_much =
      rows.length.is_constant() ? known_at_most(2 * count, rows.length) : known_at_most(count, kFewRows);
  if (!positions->fact.known || !saves_much) return false;
  ir::Value* selected = Selection(patch, region, positions).of(node.input(0));
  if (node.output()->fact.rank() == 2) selected = patch.add({"Squeeze"}, {selected, patch.integers({1})});
  return patch.replace(selected);
}

}  // namespace

void add_selected_rows_rules(Rules& rules) {
  rules.push_back({"Gather", select_early});
  rules.push_back({"Slice", select_early});
}

}  // namespace ortolan::impl::passes
