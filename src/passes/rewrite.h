#pragma once

#include <variant>
#include <vector>

#include "passes/patch.h"

namespace ortolan::impl::passes {

/// Tries a rule at all nodes.
struct Everywhere {};

struct Rule {
  /// The operator, or the property of operators, at whose nodes the rule is tried.
  std::variant<Everywhere, OperatorName, Property> at;
  /// Fills the patch and returns true, or returns false. Every rule makes progress: none undoes another's work.
  bool (*apply)(Patch& patch, ir::Node& node);
  /// It is tried also at the nodes that another provider has taken.
  bool for_any_provider = false;
};

using Rules = std::vector<Rule>;

enum class Sweep : uint8_t {
  /// Trusts the facts that are there.
  Plain,
  /// Infers each node afresh as it is reached, and merges it with an earlier twin.
  Simplifying,
};

/// Tries the rules at each node, in order, bodies included. The nodes of a patch are visited in their turn, so rules
/// build on each other within one sweep. Returns whether any applied.
bool rewrite(ir::Graph& graph, const Rules& rules, Compilation& compilation, Sweep sweep = Sweep::Plain);

/// Removes the nodes and the captures that no output needs, in bodies too.
void remove_unused(ir::Graph& graph);

}  // namespace ortolan::impl::passes
