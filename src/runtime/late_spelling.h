#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "base/fork.h"
#include "provider/compile_options.h"
#include "runtime/plan.h"

namespace ortolan::impl::runtime {

/// The body of a composite operator that could not be spelled with its plan, because the ranks of its inputs were not
/// known. It is compiled when it runs, once for each list of types and ranks.
class LateSpelling {
 public:
  LateSpelling(const ir::Node& composite, const passes::Compilation& compilation);

  /// Takes a value for each of the node's inputs, and gives one for each of its outputs. Any thread may ask.
  const Plan& plan_for(std::span<const Value> inputs, const Threads& threads) const;

 private:
  struct Spelling {
    SymbolTable symbols;
    Plan plan;
  };

  std::unique_ptr<Spelling> spell(std::span<const Value> inputs, const Threads& threads) const;

  /// The node alone, with its constants.
  ir::Graph graph_;
  Providers providers_;
  CompileOptions options_;
  mutable ForkProofMutex compiling_;
  mutable std::map<std::vector<std::pair<ElementType, int>>, std::unique_ptr<Spelling>> spellings_;
};

}  // namespace ortolan::impl::runtime
