#include "passes/canonical/precompute.h"

#include <algorithm>

#include "ir/table.h"
#include "passes/canonical/fold.h"
#include "passes/patch.h"
#include "passes/query.h"

namespace ortolan::impl::passes {
namespace {

// Only what is kept counts against the budget. The steps on the way may make this many times as much.
constexpr int64_t kPassingShare = 4;

class Precomputation {
 public:
  Precomputation(ir::Graph& graph, Compilation& compilation, int64_t& bytes_made)
      : graph_(&graph), compilation_(&compilation), bytes_made_(&bytes_made), states_(graph) {}

  bool run() {
    const std::vector<ir::Node*> nodes = graph_->nodes();
    for (const ir::Node* node : nodes) mark_if_fixed(*node);
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) mark_if_needed(**node);
    for (const ir::Node* node : nodes) compute(*node);
    bool changed = false;
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node)
      changed |= !(*node)->is_removed() && keep_outputs(**node);
    return changed;
  }

 private:
  struct State {
    bool is_fixed = false;
    /// It is to become a constant, or is on the way to one.
    bool is_needed = false;
    size_t reads = 0;
    std::shared_ptr<const Value> result;
  };

  State& state_of(const ir::Value* value) { return states_[value]; }
  bool is_fixed_node(const ir::Node* node) { return node->output() != nullptr && state_of(node->output()).is_fixed; }

  void mark_if_fixed(const ir::Node& node) {
    const auto follows = [&](const ir::Value* input) { return is_fixed(input) || state_of(input).is_fixed; };
    if (!std::ranges::all_of(node.inputs(), follows) || !can_fold(node, *compilation_)) return;
    for (const ir::Value* output : node.outputs()) {
      if (output != nullptr) state_of(output).is_fixed = true;
    }
  }

  /// An Expand costs nothing in a call. Bytes that elementwise work reads are cheaper as they are.
  bool stays_in_plan(const ir::Node& node) {
    const auto takes_bytes = [&](const ir::Node* user) {
      return !is_fixed_node(user) && is_elementwise(*user, *compilation_);
    };
    return node.is("Expand") ||
           (node.is("DequantizeLinear") && std::ranges::any_of(node.output()->users(), takes_bytes));
  }

  void mark_if_needed(const ir::Node& node) {
    if (!is_fixed_node(&node)) return;
    const auto needs_it = [&](const ir::Node* user) {
      return is_fixed_node(user) && state_of(user->output()).is_needed;
    };
    state_of(node.output()).is_needed = !stays_in_plan(node) || std::ranges::any_of(node.output()->users(), needs_it);
  }

  void compute(const ir::Node& node) {
    const auto is_at_hand = [&](const ir::Value* input) { return is_fixed(input) || state_of(input).result; };
    if (!is_fixed_node(&node) || !state_of(node.output()).is_needed || !std::ranges::all_of(node.inputs(), is_at_hand))
      return;
    FoldingBudget& budget = compilation_->folding;
    std::vector<Value> inputs(node.inputs().size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const ir::Value* input = node.input(i);
      if (input == nullptr) continue;
      if (input->constant()) count_source(*input->constant(), budget);
      inputs[i] = input->constant() ? Value(input->constant()->read()) : *state_of(input).result;
    }
    const int64_t limit = std::min(budget.bytes, kPassingShare * budget.bytes - *bytes_made_);
    auto results = limit > 0 ? evaluate(node, inputs, limit, *compilation_) : std::nullopt;
    if (!results) return;
    for (size_t i = 0; i < results->size(); ++i) {
      if (node.output(i) == nullptr) continue;
      *bytes_made_ += bytes_held_by((*results)[i].tensor());
      state_of(node.output(i)).result = std::make_shared<const Value>(std::move((*results)[i]));
    }
    for (const ir::Value* input : node.inputs()) {
      if (input == nullptr || stays_in_plan(node)) continue;
      if (++state_of(input).reads == input->users().size() && !input->is_graph_output()) state_of(input).result.reset();
    }
  }

  /// Readers have had their turn, so an output that is still used is read in each call.
  bool keep_outputs(ir::Node& node) {
    if (!is_fixed_node(&node)) return false;
    FoldingBudget& budget = compilation_->folding;
    Patch patch(*graph_, node, *compilation_);
    for (ir::Value* output : node.outputs()) {
      const Value* result = is_used(output) ? state_of(output).result.get() : nullptr;
      if (result == nullptr || stays_in_plan(node) || bytes_held_by(result->tensor()) > budget.bytes) continue;
      ir::Value* constant = patch.constant(result->tensor());
      budget.bytes -= bytes_held_by(result->tensor());
      budget.counted.insert(constant->constant().get());
      patch.replace(output, constant);
    }
    return patch.apply();
  }

  ir::Graph* graph_;
  Compilation* compilation_;
  int64_t* bytes_made_;
  ir::Table<ir::Value, State> states_;
};

bool precompute(ir::Graph& graph, Compilation& compilation, int64_t& bytes_made) {
  bool changed = Precomputation(graph, compilation, bytes_made).run();
  for (const ir::Node* node = graph.first_node(); node != nullptr; node = node->next()) {
    for (const ir::Body& body : node->bodies) changed |= precompute(*body.graph, compilation, bytes_made);
  }
  return changed;
}

}  // namespace

bool precompute(ir::Graph& graph, Compilation& compilation) {
  int64_t bytes_made = 0;
  return precompute(graph, compilation, bytes_made);
}

}  // namespace ortolan::impl::passes
