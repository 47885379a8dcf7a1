// A float16 or bfloat16 model computes in float32 between its edges, and so gains from every float32 fusion. Each node
// is first put between casts. Then a tensor loses its rounding, for all its readers at once, where none of them could
// tell.

#include "passes/lowering/half_floats.h"

#include <algorithm>
#include <unordered_set>

#include "compute/convert/convert.h"
#include "ops/layers.h"
#include "passes/patch.h"
#include "passes/query.h"

namespace ortolan::impl::passes {
namespace {

bool is_half(const ir::Value* value) {
  return value != nullptr && value->fact.is_tensor() && kHalfFloats.contains(value->fact.type);
}

/// Whether the node would take this input as float32. GroupQueryAttention reads its cache and its tables as they are.
bool is_widened(const ir::Node& node, size_t index) {
  const bool is_cache_or_table = index == 3 || index == 4 || index == 7 || index == 8;
  return is_half(node.input(index)) && !(is_cache_or_table && node.is(microsoft("GroupQueryAttention")));
}

/// The float32 value of which `value` is the narrowed form; or null.
ir::Value* before_narrowing(const ir::Value* value) {
  const ir::Node* cast = made_by(value, "Cast");
  return cast != nullptr && is_float32(cast->input(0)) ? cast->input(0) : nullptr;
}

bool only_moves(const ir::Node& node, Compilation& compilation) {
  const Traits& traits = compilation.operation(node).traits();
  return traits.views || !traits.moves.empty();
}

bool has_both_bounds(const ir::Node& clip) {
  return (clip.input(1) != nullptr && clip.input(2) != nullptr) || clip.op.attributes.size() == 2;
}

/// Whether the node works on tensors, and means the same for any type of float.
bool may_widen(const ir::Node& node, Compilation& compilation) {
  const auto is_tensor = [](const ir::Value* value) { return value == nullptr || value->fact.is_tensor(); };
  const bool depends_on_type = compilation.has(node, DependsOnType) || (node.is("Clip") && !has_both_bounds(node));
  return (node.op.domain == kOnnxDomain || compilation.has(node, SumsProducts)) && !depends_on_type &&
         node.bodies.empty() && !compilation.operation(node).traits().random &&
         compilation.operation(node).traits().shape_only.empty() && std::ranges::all_of(node.inputs(), is_tensor) &&
         std::ranges::all_of(node.outputs(), is_tensor);
}

/// Whether the node computes, or reshapes for one that does.
bool leads_to_computing(const ir::Node* node, Compilation& compilation, int steps_left = 6) {
  if (!may_widen(*node, compilation)) return false;
  if (!compilation.has(*node, Permutes) && !node->is("Expand")) return !only_moves(*node, compilation);
  return steps_left > 0 && std::ranges::any_of(node->output()->users(), [&](const ir::Node* user) {
           return leads_to_computing(user, compilation, steps_left - 1);
         });
}

/// Embedding tables and caches of keys and values are moved as they are. A node by itself has nothing to gain.
bool gains_from_widening(const ir::Node& node, Compilation& compilation) {
  bool reads_wide = false;
  bool reads_narrow = false;
  bool has_neighbour = false;
  for (const ir::Value* input : node.inputs()) {
    if (!is_half(input) || (input->constant() && input->fact.value != nullptr)) continue;
    (before_narrowing(input) != nullptr ? reads_wide : reads_narrow) = true;
    has_neighbour |= input->producer() != nullptr;
  }
  if (reads_wide && !reads_narrow) return true;
  for (const ir::Value* output : node.outputs()) has_neighbour |= is_half(output) && !output->users().empty();
  return has_neighbour && leads_to_computing(&node, compilation);
}

ir::Value* widened_input(Patch& patch, const ir::Node& node, size_t index) {
  ir::Value* input = node.input(index);
  if (!is_widened(node, index)) return input;
  // Linear looks through the Cast of a matrix, and holds it in 16 bits.
  const bool stays_narrow = index == 1 && (node.is("Gemm") || node.is("MatMul")) && input->fact.rank() == 2;
  if (!input->constant() || stays_narrow) return patch.cast(input, ElementType::Float32);
  return patch.constant(
      compute::converted(input->constant()->read(), ElementType::Float32, patch.compilation().threads()));
}

/// False if `wide` is not what `old` is but for its width, as when an attribute decides the type.
bool replace_output(Patch& patch, ir::Value* old, ir::Value* wide) {
  if (old == nullptr || !old->is_used()) return true;
  if (!is_half(old) || is_half(wide)) return patch.replace(old, wide);
  return is_float32(wide) && patch.replace(old, patch.cast(wide, old->fact.type));
}

bool compute_in_float32(Patch& patch, ir::Node& node) {
  bool reads_halves = false;
  for (size_t i = 0; i < node.inputs().size(); ++i) reads_halves |= is_widened(node, i);
  if (!reads_halves || !may_widen(node, patch.compilation()) || !gains_from_widening(node, patch.compilation())) {
    return false;
  }
  std::vector<ir::Value*> inputs(node.inputs().size());
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = widened_input(patch, node, i);
  const ir::Node& wide = patch.add_in_place_of(node, node.op, std::move(inputs));
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    if (!replace_output(patch, node.output(i), wide.output(i))) return false;
  }
  return true;
}

bool is_widening(const ir::Node* node) { return node->is("Cast") && is_float32(node->output()); }

std::vector<const ir::Node*> readers_of_widened(const ir::Value& half) {
  std::vector<const ir::Node*> readers;
  for (const ir::Node* user : half.users()) {
    if (is_widening(user))
      readers.insert(readers.end(), user->output()->users().begin(), user->output()->users().end());
  }
  return readers;
}

/// The Casts to 16 bits whose rounding nothing depends on, last first. The graph's first `own_nodes` are the model's.
std::vector<ir::Node*> needless_narrowings(const ir::Graph& graph, size_t own_nodes, Compilation& compilation) {
  const auto is_own = [&](const ir::Node* node) { return node->index() < own_nodes; };
  const auto selects = [&](const ir::Node* node) {
    return compilation.has(*node, Selects) || only_moves(*node, compilation);
  };
  const auto compares = [&](const ir::Node* node) { return is_discontinuous(*node, compilation); };
  // The values whose elements are compared or are needed in 16 bits, directly or after they have been selected.
  std::unordered_set<const ir::Value*> seen;
  std::vector<ir::Node*> needless;
  const std::vector<ir::Node*> nodes = graph.nodes();
  for (auto each = nodes.rbegin(); each != nodes.rend(); ++each) {
    ir::Node* node = *each;
    bool is_seen = std::ranges::any_of(node->outputs(), [&](const ir::Value* output) { return seen.contains(output); });
    if (const ir::Value* half = node->output(); is_half(half) && before_narrowing(half) != nullptr) {
      const std::vector<const ir::Node*> readers = readers_of_widened(*half);
      const bool is_shown = half->is_graph_output() || !std::ranges::all_of(half->users(), is_widening) ||
                            std::ranges::any_of(readers, compares);
      // The model's own Cast may be there for its rounding, unless it only starts a computation.
      const bool is_meant =
          is_own(node) && (std::ranges::any_of(half->users(), is_own) || std::ranges::any_of(readers, selects));
      // Rounding commutes with selecting, so a lone reader whose own result is narrowed may leave it for later.
      const bool must_agree = is_seen && (half->users().size() > 1 || std::ranges::any_of(half->users(), is_own));
      if (!is_shown && !is_meant && !must_agree) needless.push_back(node);
      is_seen |= is_shown;
    } else if (compares(node)) {
      is_seen = true;
    } else if (!is_widening(node) && !selects(node)) {
      continue;
    }
    for (const ir::Value* input : node->inputs()) {
      if (is_seen && input != nullptr) seen.insert(input);
    }
  }
  return needless;
}

void drop_rounding(ir::Graph& graph, size_t own_nodes, Compilation& compilation) {
  for (ir::Node* narrowing : needless_narrowings(graph, own_nodes, compilation)) {
    Patch patch(graph, *narrowing, compilation);
    for (const ir::Node* user : narrowing->output()->users()) patch.replace(user->output(), narrowing->input(0));
    patch.apply();
  }
}

}  // namespace

bool widen_half_floats(ir::Graph& graph, Compilation& compilation) {
  const size_t own_nodes = graph.node_count();
  bool changed = false;
  bool changed_bodies = false;
  for (ir::Node* node : graph.nodes()) {
    if (node->is_removed() || node->op.is_delegated) continue;
    for (const ir::Body& body : node->bodies) changed_bodies |= widen_half_floats(*body.graph, compilation);
    Patch patch(graph, *node, compilation);
    changed |= compute_in_float32(patch, *node) && patch.apply();
    patch.discard();
  }
  if (changed) drop_rounding(graph, own_nodes, compilation);
  return changed || changed_bodies;
}

}  // namespace ortolan::impl::passes
