#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/graph.h"
#include "provider/compile_options.h"
#include "provider/providers.h"
#include "symbolic/symbol_table.h"

namespace ortolan::impl::passes {

/// How many more bytes folding may make, so that a small file cannot unfold to fill the memory.
struct FoldingBudget {
  static constexpr int64_t kAllowance = int64_t{32} << 20;

  int64_t bytes = kAllowance;
  /// The constants that have added to the budget, or that folding has made and that therefore never will.
  std::unordered_set<const Constant*> counted;
};

/// What the passes share while they turn one graph into one plan.
class Compilation {
 public:
  Compilation(Providers providers, const CompileOptions& options, const Threads& threads, SymbolTable& symbols)
      : providers_(std::move(providers)), options_(options), threads_(&threads), symbols_(&symbols) {}

  /// The graph, if any, whose outputs go to the session's caller and not to further nodes.
  const ir::Graph* main_graph = nullptr;
  /// If set, hears why a rewrite that nearly applied was turned down.
  std::vector<std::string>* refusals = nullptr;
  FoldingBudget folding;

  const Providers& providers() const { return providers_; }
  const CompileOptions& options() const { return options_; }
  const Threads& threads() const { return *threads_; }
  SymbolTable& symbols() const { return *symbols_; }

  bool has(const ir::Node& node, Property property) const { return providers_.has(node, property); }

  /// The node's kernel, which is made once. The node's operator and arity must not change afterwards.
  Operation& operation(const ir::Node& node);
  std::unique_ptr<Operation> take_operation(const ir::Node& node);

  /// Destroys the kernel of a node that has been removed, so that the next one reuses its memory.
  void forget(const ir::Node& node) { entry_of(node).reset(); }

 private:
  std::unique_ptr<Operation>& entry_of(const ir::Node& node);

  Providers providers_;
  CompileOptions options_;
  const Threads* threads_;
  SymbolTable* symbols_;
  /// For each graph, by the index of the node.
  std::unordered_map<const ir::Graph*, std::vector<std::unique_ptr<Operation>>> operations_;
};

}  // namespace ortolan::impl::passes
