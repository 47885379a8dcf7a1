#include "trial.h"

#include <algorithm>

#include "cpu/cpu_provider.h"
#include "passes/lowering/lowering.h"
#include "passes/pipeline.h"
#include "runtime/feeds.h"
#include "values.h"

namespace ortolan::impl::plugin {
namespace {

/// Inference passes over an input of unknown rank, but its type is known and counts.
void check_types(Ort ort, const OrtNode* host_node, const Operation& operation) {
  const HostValues values = ort.list(&OrtApi::Node_GetNumInputs, &OrtApi::Node_GetInputs, host_node);
  std::vector<Fact> facts(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const ir::DeclaredType type = values[i] != nullptr ? declared_type(ort, values[i]) : ir::DeclaredType();
    if (type.kind == ir::DeclaredType::Kind::Tensor) facts[i] = {type.element, {}};
  }
  std::vector<const Fact*> inputs(facts.size());
  std::ranges::transform(facts, inputs.begin(), [](const Fact& fact) { return &fact; });
  operation.check_types(inputs);
}

}  // namespace

Verdict try_node(Ort ort, GraphReader& reader, const OrtNode* node) {
  try {
    HostValues inputs = reads_of(ort, node);
    std::ranges::sort(inputs);
    inputs.erase(std::unique(inputs.begin(), inputs.end()), inputs.end());
    const ir::Model model = reader.read({&node, 1}, inputs, writes_of(ort, node));
    ir::Graph& graph = *model.graph;

    SymbolTable symbols;
    passes::Compilation compilation(cpu::provider(), {.optimize = false}, single_thread(), symbols);
    const std::vector<Fact> facts = runtime::declare_inputs(model.inputs, symbols);
    for (size_t i = 0; i < facts.size(); ++i) graph.inputs()[i]->fact = facts[i];
    if (const ir::Node* only = graph.first_node()) check_types(ort, node, compilation.operation(*only));
    passes::lower_and_infer(graph, compilation);
    return {.needs_ranks = passes::may_need_lowering(graph)};
  } catch (const Error& error) {
    return {.refusal = error.what()};
  }
}

}  // namespace ortolan::impl::plugin
