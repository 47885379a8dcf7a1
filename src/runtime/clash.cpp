#include "runtime/clash.h"

#include "passes/infer.h"
#include "passes/rewrite.h"

namespace ortolan::impl::runtime {

std::optional<Error> find_clash(const Source& source, std::span<const Value* const> feeds,
                                std::span<const int> wanted) {
  const std::unique_ptr<ir::Graph> graph = source.model.graph->clone();
  std::vector<ir::Value*> outputs;
  for (const int output : wanted) outputs.push_back(graph->outputs()[output]);
  graph->set_outputs(std::move(outputs));
  passes::remove_unused(*graph);
  for (size_t i = 0; i < feeds.size(); ++i) {
    Fact& fact = graph->inputs()[i]->fact;
    fact = feeds[i] != nullptr ? Fact(*feeds[i]) : Fact();
    fact.value = nullptr;
  }

  SymbolTable symbols;
  passes::Compilation compilation(source.providers, source.options.compile, *source.threads, symbols);
  try {
    for (ir::Node* node = graph->first_node(); node != nullptr; node = node->next()) {
      passes::infer(*node, compilation);
      if (!node->bodies.empty()) continue;
      // Inference keeps a clash to itself, so the kernel is asked again.
      std::vector<const Fact*> inputs;
      for (const ir::Value* input : node->inputs()) inputs.push_back(input != nullptr ? &input->fact : nullptr);
      std::vector<Fact> facts(node->outputs().size());
      compilation.operation(*node).infer(inputs, facts, nullptr);
    }
  } catch (const Error& error) {
    if (error.code() == ErrorCode::InvalidArgument) return error;
  }
  return std::nullopt;
}

}  // namespace ortolan::impl::runtime
