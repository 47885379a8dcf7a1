#include "runtime/plan.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "cpu/support/composite.h"
#include "runtime/late_spelling.h"

namespace ortolan::impl::runtime {
namespace {

std::vector<const Constant*> constant_inputs(const ir::Node& node) {
  std::vector<const Constant*> constants;
  for (const ir::Value* input : node.inputs())
    constants.push_back(input != nullptr ? input->constant().get() : nullptr);
  return constants;
}

Tensor keep(const ir::Value& value) {
  try {
    return value.constant()->keep();
  } catch (const Error& error) {
    throw_with_context(error, value.name.empty() ? "a folded constant" : format("constant '{}'", value.name));
  }
}

bool reads_contents(const Operation& operation, const Preparation& preparation, size_t input) {
  return !preparation.is_released(input) && !operation.traits().shape_only.contains(input);
}

/// The elements of the node's constant inputs, but for small ones.
int64_t weight_of(const ir::Node& node) {
  int64_t elements = 0;
  for (const ir::Value* input : node.inputs()) {
    if (input != nullptr && input->constant() && input->fact.value == nullptr) elements += input->constant()->size();
  }
  return elements;
}

/// Packs a node's weights, and takes those that it reads as they are out of the file.
void settle_weights(const ir::Node& node, Operation& operation, Preparation& preparation) {
  operation.prepare(preparation);
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    const Constant* constant = preparation.constant(i);
    if (constant != nullptr && constant->small() == nullptr && reads_contents(operation, preparation, i))
      keep(*node.input(i));
  }
}

class PlanBuilder {
 public:
  PlanBuilder(const ir::Graph& graph, passes::Compilation& compilation, SeededOperations& seeded)
      : compilation_(&compilation),
        seeded_(&seeded),
        memory_(plan_memory(graph, compilation)),
        registers_(graph),
        constants_(graph) {
    for (const auto* arguments : {&graph.inputs(), &graph.captures()}) {
      for (const ir::Value* value : *arguments)
        plan.arguments.push_back(value->is_used() ? new_register(value) : Slot());
    }
    const std::vector<ir::Node*> nodes = graph.nodes();
    const std::vector<Preparation> preparations = prepare(nodes);
    plan.steps.reserve(nodes.size());
    for (size_t i = 0; i < nodes.size(); ++i) add_step(*nodes[i], preparations[i]);
    for (const ir::Value* output : graph.outputs()) plan.outputs.push_back(slot_of(output));
    plan.buffer_count = memory_.buffer_count;
  }

  Plan plan;

 private:
  static constexpr int64_t kWorthThreads = 65536;

  struct Job {
    int64_t weight;
    const ir::Node* node;
    Operation* operation;
    Preparation* preparation;
  };

  std::vector<Preparation> prepare(const std::vector<ir::Node*>& nodes) const {
    std::vector<Preparation> preparations;
    std::vector<Job> jobs;
    preparations.reserve(nodes.size());
    for (const ir::Node* node : nodes) {
      Preparation& preparation = preparations.emplace_back(constant_inputs(*node));
      Operation& operation = compilation_->operation(*node);
      if (const int64_t weight = weight_of(*node); weight > 0) {
        jobs.push_back({weight, node, &operation, &preparation});
      } else {
        operation.prepare(preparation);
      }
    }
    if (jobs.empty()) return preparations;
    // An embedding table may outweigh all the rest, so it goes first. The others lie in the order in which they run.
    const auto heaviest = std::ranges::max_element(jobs, {}, &Job::weight);
    std::rotate(jobs.begin(), heaviest, heaviest + 1);
    const Threads& threads = jobs[0].weight > kWorthThreads ? compilation_->threads() : single_thread();
    threads.run(std::ssize(jobs),
                [&](int64_t i) { settle_weights(*jobs[i].node, *jobs[i].operation, *jobs[i].preparation); });
    return preparations;
  }

  Slot new_register(const ir::Value* value) {
    if (free_registers_.empty()) free_registers_.push_back(plan.register_count++);
    registers_[value] = free_registers_.back();
    free_registers_.pop_back();
    return {Slot::Kind::Register, registers_[value]};
  }

  /// A constant whose contents the reader does not need is a tensor without elements.
  Slot slot_of(const ir::Value* value, bool needs_contents = true) {
    if (value == nullptr) return {};
    const Constant* constant = value->constant().get();
    if (constant == nullptr) return {Slot::Kind::Register, registers_[value]};
    Slot& slot = constants_[value][needs_contents ? 1 : 0];
    if (slot.kind != Slot::Kind::Absent) return slot;
    if (constant->small() != nullptr) {
      plan.constants.push_back(*constant->small());
    } else {
      plan.constants.emplace_back(needs_contents ? keep(*value) : Tensor(constant->type(), constant->shape(), nullptr));
    }
    return slot = {Slot::Kind::Constant, static_cast<int>(plan.constants.size() - 1)};
  }

  std::shared_ptr<const Operation> take_operation(const ir::Node& node) {
    std::shared_ptr<const Operation> operation = compilation_->take_operation(node);
    const ir::AttributeValue* seed = ir::find_attribute(node.op.attributes, "seed");
    return seed != nullptr ? seeded_->try_emplace(seed, operation).first->second : operation;
  }

  void add_step(const ir::Node& node, const Preparation& preparation) {
    Step step{.operation = take_operation(node), .type = node.op.type, .name = node.name, .origins = origins_of(node)};
    step.inputs.reserve(node.inputs().size());
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      step.inputs.push_back(slot_of(node.input(i), reads_contents(*step.operation, preparation, i)));
    }
    for (const ir::Value* capture : node.captures()) step.captures.push_back(slot_of(capture));
    for (const ir::Value* output : node.outputs()) {
      step.outputs.push_back(output != nullptr ? new_register(output) : Slot());
      step.placements.push_back(output != nullptr ? memory_.placements[output] : Placement());
    }
    for (const ir::Value* dead : memory_.deaths[&node]) step.releases.push_back(registers_[dead]);
    free_registers_.insert(free_registers_.end(), step.releases.begin(), step.releases.end());
    for (const ir::Body& body : node.bodies) step.bodies.push_back(make_plan(*body.graph, *compilation_, *seeded_));
    if (cpu::is_composite(step.operation->kernel()))
      step.spelling = std::make_shared<const LateSpelling>(node, *compilation_);
    plan.steps.push_back(std::move(step));
  }

  passes::Compilation* compilation_;
  SeededOperations* seeded_;
  MemoryPlan memory_;
  ir::Table<ir::Value, int> registers_;
  std::vector<int> free_registers_;
  /// Without the contents, and with them.
  ir::Table<ir::Value, std::array<Slot, 2>> constants_;
};

}  // namespace

Plan make_plan(const ir::Graph& graph, passes::Compilation& compilation, SeededOperations& seeded) {
  return std::move(PlanBuilder(graph, compilation, seeded).plan);
}

std::vector<std::string> origins_of(const ir::Node& node) {
  std::vector<std::string> names = node.origins;
  if (!node.name.empty()) names.push_back(node.name);
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

}  // namespace ortolan::impl::runtime
