#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/memory_plan.h"

namespace ortolan::impl::runtime {

/// Where a step finds a value: in a register of the running frame, or among the plan's constants.
struct Slot {
  enum class Kind : uint8_t { Absent, Register, Constant };
  Kind kind = Kind::Absent;
  int index = 0;
};

class LateSpelling;
struct Plan;

struct Step {
  std::shared_ptr<const Operation> operation;
  std::vector<Slot> inputs;
  std::vector<Slot> captures;
  std::vector<Slot> outputs;
  std::vector<Placement> placements;
  /// The registers whose values die with this step.
  std::vector<int> releases;
  std::vector<Plan> bodies;
  /// The one body of a composite operator; otherwise null.
  std::shared_ptr<const LateSpelling> spelling;

  // For the profiler.
  std::string type;
  std::string name;
  std::vector<std::string> origins;
};

/// A graph in the form that runs. It is immutable; what a call changes is in its `Frame`.
struct Plan {
  std::vector<Step> steps;
  std::vector<Value> constants;
  /// The graph's inputs and then its captures; absent for one that nothing reads.
  std::vector<Slot> arguments;
  std::vector<Slot> outputs;
  int register_count = 0;
  int buffer_count = 0;
};

/// The kernels of a model's seeded random nodes. All its plans share them, so that a new plan goes on with a node's
/// numbers and does not repeat them. The key is the node's `seed` attribute, which all copies of the node share.
using SeededOperations = std::map<const ir::AttributeValue*, std::shared_ptr<const Operation>>;

/// Lays out a graph, takes its kernels from the compilation, and lets them pack their weights.
Plan make_plan(const ir::Graph& graph, passes::Compilation& compilation, SeededOperations& seeded);

/// The names of the model's nodes that a node stands for.
std::vector<std::string> origins_of(const ir::Node& node);

}  // namespace ortolan::impl::runtime
