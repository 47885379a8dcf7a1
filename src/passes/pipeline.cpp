#include "passes/pipeline.h"

#include "passes/canonical/precompute.h"
#include "passes/infer.h"
#include "passes/lowering/half_floats.h"
#include "passes/lowering/lowering.h"
#include "passes/precision.h"
#include "passes/rewrite.h"
#include "passes/vision/exact_sums.h"

/// One line of a list of rules: declares and calls `add_<name>_rules(rules)`, which a source file defines.
#define ORTOLAN_RULES(rules, name) \
  void add_##name##_rules(Rules&); \
  add_##name##_rules(rules)

namespace ortolan::impl::passes {

Rules folding_rules() {
  Rules rules;
  ORTOLAN_RULES(rules, stored_weight);
  ORTOLAN_RULES(rules, fold);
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
  ORTOLAN_RULES(rules, retired_lowering);
  ORTOLAN_RULES(rules, linear_model_lowering);
  ORTOLAN_RULES(rules, layer_lowering);
  ORTOLAN_RULES(rules, attention_lowering);
  ORTOLAN_RULES(rules, sparse_attention_lowering);
  ORTOLAN_RULES(rules, causal_conv_lowering);
  ORTOLAN_RULES(rules, decoder_masked_attention);
  ORTOLAN_RULES(rules, gate_lowering);
  ORTOLAN_RULES(rules, quantized_lowering);
  ORTOLAN_RULES(rules, q4_blob_lowering);
  ORTOLAN_RULES(rules, forerunner_lowering);
  ORTOLAN_RULES(rules, hyper_connection_lowering);
  ORTOLAN_RULES(rules, group_router_lowering);
  return rules;
}

/// Rules that bring the many spellings of one computation to one form.
Rules canonical_rules() {
  Rules rules = with_lowering_rules(folding_rules());
  ORTOLAN_RULES(rules, shape);
  ORTOLAN_RULES(rules, rank);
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
  ORTOLAN_RULES(rules, table_row);
  ORTOLAN_RULES(rules, int8_layer);
  ORTOLAN_RULES(rules, linear);
  ORTOLAN_RULES(rules, convolution);
  ORTOLAN_RULES(rules, pooling);
  ORTOLAN_RULES(rules, rotary);
  ORTOLAN_RULES(rules, attention);
  ORTOLAN_RULES(rules, attention_operand);
  return rules;
}

/// Puts each convolution between two Transposes, with its channels last. It is split first, while it is a plain Conv.
Rules channels_last_rules() {
  Rules rules;
  ORTOLAN_RULES(rules, convolution_split);
  ORTOLAN_RULES(rules, channels_last);
  return rules;
}

/// Sinks those Transposes until they cancel. They must all be there, since what follows one decides whether it moves.
Rules transpose_sinking_rules() {
  Rules rules;
  ORTOLAN_RULES(rules, layout);
  return rules;
}

/// Computes only the rows that are selected. This comes before padding, since it needs rows at their own positions.
Rules selected_row_rules() {
  Rules rules;
  ORTOLAN_RULES(rules, selected_rows);
  return rules;
}

Rules padded_row_rules() {
  Rules rules;
  ORTOLAN_RULES(rules, padded_rows);
  return rules;
}

// The stages from here on make nodes that no earlier rule can see through.

/// Fuses elementwise operators into programs, and ties embeddings while each Linear still has one layer.
Rules program_rules() {
  Rules rules;
  ORTOLAN_RULES(rules, tied_embedding);
  ORTOLAN_RULES(rules, program);
  return rules;
}

/// Gives the finished programs to the products before them.
Rules epilogue_rules() {
  Rules rules;
  ORTOLAN_RULES(rules, epilogue);
  ORTOLAN_RULES(rules, int8_epilogue);
  return rules;
}

/// Merges what no epilogue has taken, since an epilogue saves more.
Rules merging_rules() {
  Rules rules;
  ORTOLAN_RULES(rules, int8_elementwise);
  ORTOLAN_RULES(rules, residual_norm);
  ORTOLAN_RULES(rules, attention_past);
  ORTOLAN_RULES(rules, merged_linear);
  ORTOLAN_RULES(rules, embedding_bag);
  ORTOLAN_RULES(rules, expansion);
  return rules;
}

/// Spares Reshapes the steps that compute their sizes. Every other rule expects a Reshape, so this is last.
Rules finishing_rules() {
  Rules rules;
  ORTOLAN_RULES(rules, unit_axes);
  return rules;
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
  if (precompute(graph, compilation)) simplify(graph, recognition_rules(), compilation);
  if (rewrite(graph, channels_last_rules(), compilation)) {
    rewrite(graph, transpose_sinking_rules(), compilation);
    simplify(graph, recognition_rules(), compilation);
    mark_exact_sums(graph, compilation);
  }
  for (const Rules& rules : {selected_row_rules(), padded_row_rules()}) {
    if (rewrite(graph, rules, compilation)) simplify(graph, canonical_rules(), compilation);
  }
  lower_precision(graph, compilation);
  for (const Rules& rules : {program_rules(), epilogue_rules(), merging_rules(), finishing_rules()})
    rewrite(graph, rules, compilation);
  remove_unused(graph);
}

}  // namespace ortolan::impl::passes
