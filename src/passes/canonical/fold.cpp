#include "passes/canonical/fold.h"

#include <algorithm>

#include "compute/copy/copy.h"
#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

// A folded constant may be this much larger than what it is made from. What grows more waits for `precompute`, since
// the rules in between may find a way to do without it.
constexpr int64_t kMaxGrowth = int64_t{1} << 20;
// Each of the model's own constants pays for this many copies of itself.
constexpr int64_t kCopiesPerConstant = 8;

class FoldingHost final : public Host {
 public:
  FoldingHost(const Threads& threads, int64_t limit) : Host(threads), limit_(limit) {}

  Tensor allocate(size_t output, ElementType type, const Shape& shape) override {
    if (element_count(shape) > limit_ / element_size(type)) fail(ErrorCode::OutOfMemory, "too large to fold");
    return Host::allocate(output, type, shape);
  }

 private:
  int64_t limit_;
};

/// Whether a later rule makes better use of the node than folding would.
bool stays_for_packing(const ir::Node& node) {
  if (node.op.type == "DequantizeLinear") return true;
  if (!node.is("Transpose") || node.input(0)->fact.rank() != 2 || node.input(0)->fact.value != nullptr) return false;
  const auto multiplies_by_it = [&](const ir::Node* user) {
    return user->is("MatMul") && user->input(0) != node.output();
  };
  return is_float32(node.input(0)) && !node.output()->is_graph_output() &&
         std::ranges::all_of(node.output()->users(), multiplies_by_it);
}

/// The largest constant that `value` is about to be combined with, as a low-rank update is with its weight.
const Constant* constant_ahead(const ir::Value* value) {
  constexpr int kMostSteps = 4;
  const Constant* largest = nullptr;
  for (int step = 0; step < kMostSteps; ++step) {
    const ir::Node* user = sole_user(value);
    const auto is_at_hand = [&](const ir::Value* input) { return input == value || is_fixed(input); };
    if (user == nullptr || user->output() == nullptr || !std::ranges::all_of(user->inputs(), is_at_hand)) break;
    for (const ir::Value* input : user->inputs()) {
      const Constant* constant = input != nullptr ? input->constant().get() : nullptr;
      if (constant != nullptr && (largest == nullptr || constant->size() > largest->size())) largest = constant;
    }
    value = user->output();
  }
  return largest;
}

bool fold_node(Patch& patch, ir::Node& node) {
  Compilation& compilation = patch.compilation();
  if (!std::ranges::all_of(node.inputs(), is_fixed) || !can_fold(node, compilation) || stays_for_packing(node))
    return false;
  FoldingBudget& budget = compilation.folding;
  std::vector<Value> inputs;
  int64_t limit = kMaxGrowth;
  for (const ir::Value* input : node.inputs()) {
    inputs.push_back(input != nullptr ? Value(input->constant()->read()) : Value());
    if (input == nullptr) continue;
    limit += bytes_held_by(inputs.back().tensor());
    count_source(*input->constant(), budget);
  }
  if (const Constant* weight = node.is("Cast") ? nullptr : constant_ahead(node.output())) {
    limit += weight->size() * element_size(weight->type());
    count_source(*weight, budget);
  }
  const auto outputs = budget.bytes > 0 ? evaluate(node, inputs, limit, compilation) : std::nullopt;
  for (size_t i = 0; outputs && i < outputs->size(); ++i) {
    if (node.output(i) == nullptr) continue;
    ir::Value* folded = patch.constant((*outputs)[i].tensor());
    budget.bytes -= bytes_held_by((*outputs)[i].tensor());
    budget.counted.insert(folded->constant().get());
    patch.replace(node.output(i), folded);
  }
  return outputs.has_value();
}

bool inline_decided_branch(Patch& patch, ir::Node& node) {
  const std::optional<double> condition = scalar_of(node.input(0));
  if (!condition || node.input(0)->fact.type != ElementType::Bool) return false;
  patch.compilation().operation(node);  // Checks the node and its branches.
  const auto branch = std::ranges::find(node.bodies, *condition != 0 ? "then_branch" : "else_branch", &ir::Body::name);
  if (!branch->graph->inputs().empty() || branch->graph->outputs().size() != node.outputs().size()) return false;
  const std::vector<ir::Value*> results = patch.graph().splice(*branch->graph, node.captures(), &node);
  for (size_t i = 0; i < results.size(); ++i) {
    if (node.output(i) != nullptr) patch.replace(node.output(i), results[i]);
  }
  return true;
}

bool remove_identity(Patch& patch, ir::Node& node) {
  return node.inputs().size() == 1 && node.outputs().size() == 1 && node.output() != nullptr &&
         patch.replace(node.input(0));
}

/// com.microsoft's QuantizeLinear and DequantizeLinear are the standard's, which is all that other rules then know.
bool move_to_standard_domain(Patch& patch, ir::Node& node) {
  patch.compilation().operation(node);  // Checks the node.
  return node.output() != nullptr && patch.replace(patch.add({node.op.type, node.op.attributes}, node.inputs()));
}

}  // namespace

bool can_fold(const ir::Node& node, Compilation& compilation) {
  return !node.inputs().empty() && node.bodies.empty() && compilation.providers().of(node).runs_at_load() &&
         !compilation.operation(node).traits().random && node.output() != nullptr;
}

void count_source(const Constant& constant, FoldingBudget& budget) {
  if (!budget.counted.insert(&constant).second) return;
  const bool is_text = constant.type() == ElementType::String;
  budget.bytes +=
      kCopiesPerConstant * (is_text ? bytes_held_by(constant.read()) : constant.size() * element_size(constant.type()));
}

int64_t bytes_held_by(const Tensor& tensor) {
  int64_t bytes = tensor.byte_size();
  for (int64_t i = 0; tensor.type() == ElementType::String && i < tensor.size(); ++i) {
    bytes += std::ssize(tensor.data<std::string>()[i]);
  }
  return bytes;
}

std::optional<std::vector<Value>> evaluate(const ir::Node& node, std::span<const Value> inputs, int64_t limit,
                                           Compilation& compilation) {
  std::vector<Value> results(node.outputs().size());
  std::vector<const Value*> given(inputs.size());
  std::vector<Value*> wanted(results.size());
  for (size_t i = 0; i < given.size(); ++i) given[i] = node.input(i) != nullptr ? &inputs[i] : nullptr;
  for (size_t i = 0; i < wanted.size(); ++i) wanted[i] = node.output(i) != nullptr ? &results[i] : nullptr;
  try {
    FoldingHost host(compilation.threads(), limit);
    compilation.operation(node).run(given, wanted, host);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Cancelled) throw;
    return std::nullopt;  // If the node ever runs, it fails then.
  }
  for (Value* result : wanted) {
    if (result == nullptr) continue;
    if (!result->is_tensor()) return std::nullopt;
    *result = compute::unshared(std::move(*result), compilation.threads());
    if (bytes_held_by(result->tensor()) > limit) return std::nullopt;  // The host saw no characters of strings.
  }
  return results;
}

void add_fold_rules(Rules& rules) {
  rules.push_back({microsoft("QuantizeLinear"), move_to_standard_domain});
  rules.push_back({microsoft("DequantizeLinear"), move_to_standard_domain});
  rules.push_back({"Identity", remove_identity});
  rules.push_back({.apply = fold_node, .for_any_provider = true});
  rules.push_back({"If", inline_decided_branch});
}

}  // namespace ortolan::impl::passes
