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
    const std::optional<Error> clash = passes::find_clash(*graph, compilation);
    return clash && clash->code() == ErrorCode::InvalidArgument ? clash : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace ortolan::impl::runtime
