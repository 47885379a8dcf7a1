#include "runtime/late_spelling.h"

#include <mutex>

#include "base/call_context.h"
#include "cpu/support/composite.h"
#include "memory/budget.h"
#include "passes/pipeline.h"
#include "passes/query.h"

namespace ortolan::impl::runtime {

LateSpelling::LateSpelling(const ir::Node& composite, const passes::Compilation& compilation)
    : providers_(compilation.providers()), options_(compilation.options()) {
  std::vector<ir::Value*> inputs;
  for (const ir::Value* input : composite.inputs()) {
    ir::Value* given = graph_.add_input(input != nullptr ? input->name : "");
    if (input != nullptr && input->constant()) given = graph_.add_constant(input->name, input->constant());
    inputs.push_back(input != nullptr ? given : nullptr);
  }
  ir::Value* unwanted = graph_.add_constant({}, std::make_shared<const Constant>(Tensor::scalar(false)));
  std::vector<ir::Value*> outputs;
  std::vector<ir::Value*> results;
  for (const ir::Value* output : composite.outputs()) {
    outputs.push_back(output != nullptr ? graph_.add_value(output->name) : nullptr);
    results.push_back(passes::is_used(output) ? outputs.back() : unwanted);
  }
  graph_.add_node(composite.op, inputs, outputs).name = composite.name;
  graph_.set_outputs(std::move(results));
}

const Plan& LateSpelling::plan_for(std::span<const Value> inputs, const Threads& threads) const {
  std::vector<std::pair<ElementType, int>> kinds;
  for (const Value& input : inputs) {
    if (input.is_tensor()) kinds.emplace_back(input.type(), input.tensor().rank());
  }
  const std::scoped_lock lock(compiling_);
  if (const auto known = spellings_.find(kinds); known != spellings_.end()) return known->second->plan;
  const ForkDelay no_fork;
  return spellings_.emplace(std::move(kinds), spell(inputs, threads)).first->second->plan;
}

auto LateSpelling::spell(std::span<const Value> inputs, const Threads& threads) const -> std::unique_ptr<Spelling> {
  // What is packed here outlives the call, and so counts as a load.
  const MemoryBudget* call = call_context().budget;
  MemoryBudget budget(MemoryBudget::Work::Loading, call != nullptr ? call->limit() : 0);
  const CallScope charged(&CallContext::budget, &budget);
  auto spelling = std::make_unique<Spelling>();
  const std::unique_ptr<ir::Graph> graph = graph_.clone();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].is_tensor()) continue;
    Fact& fact = graph->inputs()[i]->fact = {inputs[i].type(), {}};
    for (int axis = 0; axis < inputs[i].tensor().rank(); ++axis)
      fact.dims.push_back(spelling->symbols.opaque(&fact, axis));
  }
  passes::Compilation compilation(providers_, options_, threads, spelling->symbols);
  (options_.optimize ? passes::optimize : passes::lower_and_infer)(*graph, compilation);
  for (const ir::Node* node : graph->nodes()) {
    if (cpu::is_composite(compilation.operation(*node).kernel())) internal_error("a composite has no spelling");
  }
  SeededOperations no_seeds;
  spelling->plan = make_plan(*graph, compilation, no_seeds);
  return spelling;
}

}  // namespace ortolan::impl::runtime
