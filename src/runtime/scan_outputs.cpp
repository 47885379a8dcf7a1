#include "runtime/scan_outputs.h"

#include <algorithm>

#include "ir/walk.h"
#include "passes/infer.h"
#include "runtime/feeds.h"

namespace ortolan::impl::runtime {
namespace {

std::vector<ir::Graph*> bodies_with_scan_outputs(const ir::Graph& graph) {
  std::vector<ir::Graph*> bodies;
  for_each_node(graph, [&](const ir::Node& node) {
    const bool scans =
        node.is("Scan") || (node.is("Loop") && node.outputs().size() + 2 > std::max<size_t>(node.inputs().size(), 2));
    if (scans && !node.bodies.empty()) bodies.push_back(node.bodies[0].graph.get());
  });
  return bodies;
}

void complete(ir::DeclaredType& type, const Fact& fact) {
  using Kind = ir::DeclaredType::Kind;
  if (!fact.is_tensor() || (type.kind != Kind::Unspecified && type.kind != Kind::Tensor)) return;
  if (!type.dims) type = {Kind::Tensor, fact.type, std::vector<ir::DeclaredDim>(fact.rank())};
  if (std::ssize(*type.dims) != fact.rank()) return;
  for (int axis = 0; axis < fact.rank(); ++axis) {
    if (fact.dims[axis].is_constant()) (*type.dims)[axis].size = fact.dims[axis].value();
  }
}

}  // namespace

void declare_scan_outputs(const ir::Model& model, const Providers& providers, const CompileOptions& options) {
  const std::vector<ir::Graph*> bodies = bodies_with_scan_outputs(*model.graph);
  if (bodies.empty()) return;
  SymbolTable symbols;
  const std::unique_ptr<ir::Graph> copy = model.graph->clone();
  const std::vector<Fact> facts = declare_inputs(model.inputs, symbols);
  for (size_t i = 0; i < facts.size(); ++i) copy->inputs()[i]->fact = facts[i];
  passes::Compilation compilation(providers, options, single_thread(), symbols);
  passes::find_unimplemented(*copy, compilation);  // Infers all it can; compiling reports the faults.
  const std::vector<ir::Graph*> inferred = bodies_with_scan_outputs(*copy);
  for (size_t i = 0; i < bodies.size(); ++i) {
    for (size_t k = 0; k < bodies[i]->declared_outputs.size(); ++k)
      complete(bodies[i]->declared_outputs[k], inferred[i]->outputs()[k]->fact);
  }
}

}  // namespace ortolan::impl::runtime
