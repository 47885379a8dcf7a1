#include "passes/pipeline.h"

#include "passes/infer.h"
#include "passes/language/half_floats.h"
#include "passes/language/lowering.h"
#include "passes/rewrite.h"
#include "passes/vision/exact_sums.h"

/// One line of a list of rules: declares and calls `add_<name>_rules(rules)`, which a source file defines.
#define ORTOLAN_RULES(rules, name) \
  void add_##name##_rules(Rules&); \
  add_##name##_rules(rules)

namespace ortolan::impl::passes {

Rules folding_rules() {
  Rules rules;
  ORTOLAN_RULES(rules, fold);
  ORTOLAN_RULES(rules, dequantized_product);
  return rules;
}

/// Rules for the graph that all plans start from, which keeps its constants for as long as the session lasts.
Rules loading_rules() {
  Rules rules = folding_rules();
  ORTOLAN_RULES(rules, tying);
  return rules;
}

/// Rules that spell composite operators in standard ones. No plan can do without them.
Rules with_lowering_rules(Rules rules) {
  ORTOLAN_RULES(rules, layer_lowering);
  ORTOLAN_RULES(rules, attention_lowering);
  ORTOLAN_RULES(rules, causal_conv_lowering);
  ORTOLAN_RULES(rules, quantized_lowering);
  return rules;
}

/// Rules that bring the many spellings of one computation to one form.
Rules canonical_rules() {
  Rules rules = with_lowering_rules(folding_rules());
  ORTOLAN_RULES(rules, shape);
  ORTOLAN_RULES(rules, no_op);
  ORTOLAN_RULES(rules, view);
  ORTOLAN_RULES(rules, broadcast);
  ORTOLAN_RULES(rules, batch_axes);
  return rules;
}

/// Rules that recognise what exporters spell out. Their results are simplified in the same sweep.
Rules recognition_rules() {
  Rules rules = canonical_rules();
  ORTOLAN_RULES(rules, activation);
  ORTOLAN_RULES(rules, normalization);
  ORTOLAN_RULES(rules, quantized_tensor);
  ORTOLAN_RULES(rules, int8_layer);
  ORTOLAN_RULES(rules, linear);
  ORTOLAN_RULES(rules, block_linear);
  ORTOLAN_RULES(rules, convolution);
  ORTOLAN_RULES(rules, rotary);
  ORTOLAN_RULES(rules, attention);
  ORTOLAN_RULES(rules, attention_operand);
  return rules;
}

/// The sweep that puts the channels of convolutions last, and the one that carries that layout on between them.
std::vector<Rules> layout_sweeps() {
  std::vector<Rules> sweeps(2);
  ORTOLAN_RULES(sweeps[0], convolution_split);
  ORTOLAN_RULES(sweeps[0], channels_last);
  ORTOLAN_RULES(sweeps[0], int8_channels_last);
  ORTOLAN_RULES(sweeps[1], layout);
  ORTOLAN_RULES(sweeps[1], int8_layout);
  return sweeps;
}

/// The sweeps that leave out rows which no output needs.
std::vector<Rules> row_sweeps() {
  std::vector<Rules> sweeps(2);
  ORTOLAN_RULES(sweeps[0], selected_rows);
  ORTOLAN_RULES(sweeps[1], padded_rows);
  return sweeps;
}

/// The last sweeps, which merge steps into nodes that no other rule can see through.
std::vector<Rules> merging_sweeps() {
  std::vector<Rules> sweeps(4);
  ORTOLAN_RULES(sweeps[0], tied_embedding);
  ORTOLAN_RULES(sweeps[0], chain);
  ORTOLAN_RULES(sweeps[1], epilogue);
  ORTOLAN_RULES(sweeps[1], int8_epilogue);
  ORTOLAN_RULES(sweeps[2], int8_elementwise);
  ORTOLAN_RULES(sweeps[2], residual_norm);
  ORTOLAN_RULES(sweeps[2], attention_past);
  ORTOLAN_RULES(sweeps[2], merged_linear);
  ORTOLAN_RULES(sweeps[2], merged_block_linear);
  ORTOLAN_RULES(sweeps[3], unit_axes);
  return sweeps;
}

namespace {

/// Sweeps until nothing changes. A guard that one sweep adds may sharpen the facts of nodes that it has passed.
void simplify(ir::Graph& graph, const Rules& rules, Compilation& compilation) {
  constexpr int kMaxSweeps = 4;
  for (int sweep = 0; sweep < kMaxSweeps; ++sweep) {
    const bool changed = rewrite(graph, rules, compilation, Sweep::Simplifying);
    remove_unused(graph);
    if (!changed) return;
  }
}

}  // namespace

void fold_constants(ir::Graph& graph, Compilation& compilation) {
  remove_unused(graph);
  rewrite(graph, loading_rules(), compilation);
  remove_unused(graph);
}

void lower_and_infer(ir::Graph& graph, Compilation& compilation) {
  infer(graph, compilation);
  if (!may_need_lowering(graph)) return;
  rewrite(graph, with_lowering_rules({}), compilation, Sweep::Simplifying);
  infer(graph, compilation);
}

void optimize(ir::Graph& graph, Compilation& compilation) {
  remove_unused(graph);
  simplify(graph, canonical_rules(), compilation);
  if (widen_half_floats(graph, compilation)) simplify(graph, canonical_rules(), compilation);
  simplify(graph, recognition_rules(), compilation);
  if (const std::vector<Rules> sweeps = layout_sweeps(); rewrite(graph, sweeps[0], compilation)) {
    rewrite(graph, sweeps[1], compilation);
    simplify(graph, recognition_rules(), compilation);
    mark_exact_sums(graph, compilation);
  }
  for (const Rules& rules : row_sweeps()) {
    if (rewrite(graph, rules, compilation)) simplify(graph, canonical_rules(), compilation);
  }
  for (const Rules& rules : merging_sweeps()) rewrite(graph, rules, compilation);
  remove_unused(graph);
}

}  // namespace ortolan::impl::passes
