#include "passes/pipeline.h"

#include "passes/infer.h"
#include "passes/rewrite.h"

/// One line of a list of rules: declares and calls `add_<name>_rules(rules)`, which a source file defines.
#define ORTOLAN_RULES(name)        \
  void add_##name##_rules(Rules&); \
  add_##name##_rules(rules)

namespace ortolan::impl::passes {

Rules folding_rules() {
  Rules rules;
  ORTOLAN_RULES(fold);
  return rules;
}

/// Rules that bring the many spellings of one computation to one form.
Rules canonical_rules() {
  Rules rules = folding_rules();
  ORTOLAN_RULES(shape);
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
  rewrite(graph, folding_rules(), compilation);
  remove_unused(graph);
}

void optimize(ir::Graph& graph, Compilation& compilation) {
  remove_unused(graph);
  simplify(graph, canonical_rules(), compilation);
}

}  // namespace ortolan::impl::passes
