#include <algorithm>

#include "compute/copy/copy.h"
#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

// A folded constant may be this much larger than what it is made from.
constexpr int64_t kMaxGrowth = int64_t{1} << 20;
// Each of the model's own constants pays for this many copies of itself.
constexpr int64_t kCopiesPerConstant = 8;

int64_t bytes_held_by(const Tensor& tensor) {
  int64_t bytes = tensor.byte_size();
  for (int64_t i = 0; tensor.type() == ElementType::String && i < tensor.size(); ++i) {
    bytes += std::ssize(tensor.data<std::string>()[i]);
  }
  return bytes;
}

/// Refuses to expand constants: that is cheaper done at run time, where an Expand is a view.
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

bool fold_node(Patch& patch, ir::Node& node) {
  if (node.inputs().empty() || !node.bodies.empty() || !std::ranges::all_of(node.inputs(), is_fixed)) return false;
  if (!patch.compilation().providers().of(node).runs_at_load()) return false;
  const Operation& operation = patch.compilation().operation(node);
  if (operation.traits().random || node.output() == nullptr || stays_for_packing(node)) return false;

  std::vector<Value> values(node.inputs().size() + node.outputs().size());
  std::vector<const Value*> inputs;
  std::vector<Value*> outputs;
  auto next = values.begin();
  FoldingBudget& budget = patch.compilation().folding;
  int64_t limit = kMaxGrowth;
  for (const ir::Value* input : node.inputs()) {
    if (input != nullptr) {
      *next = input->constant()->read();
      limit += bytes_held_by(next->tensor());
      if (budget.counted.insert(input->constant().get()).second) {
        budget.bytes += kCopiesPerConstant * bytes_held_by(next->tensor());
      }
    }
    inputs.push_back(input != nullptr ? &*next : nullptr);
    ++next;
  }
  for (const ir::Value* output : node.outputs()) outputs.push_back(output != nullptr ? &*next++ : nullptr);
  if (budget.bytes <= 0) return false;
  try {
    FoldingHost host(patch.compilation().threads(), limit);
    operation.run(inputs, outputs, host);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Cancelled) throw;
    return false;  // If the node ever runs, it fails then.
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == nullptr) continue;
    if (!outputs[i]->is_tensor()) return false;
    const Value result = compute::unshared(std::move(*outputs[i]), patch.compilation().threads());
    if (bytes_held_by(result.tensor()) > limit) return false;  // The host saw no characters of strings.
    ir::Value* folded = patch.constant(result.tensor());
    budget.bytes -= bytes_held_by(result.tensor());
    budget.counted.insert(folded->constant().get());
    patch.replace(node.output(i), folded);
  }
  return true;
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

void add_fold_rules(Rules& rules) {
  rules.push_back({microsoft("QuantizeLinear"), move_to_standard_domain});
  rules.push_back({microsoft("DequantizeLinear"), move_to_standard_domain});
  rules.push_back({"Identity", remove_identity});
  rules.push_back({.apply = fold_node, .for_any_provider = true});
  rules.push_back({"If", inline_decided_branch});
}

}  // namespace ortolan::impl::passes
