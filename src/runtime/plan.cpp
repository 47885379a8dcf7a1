#include "runtime/plan.h"

#include <algorithm>
#include <map>

#include "base/error.h"

namespace ortolan::impl::runtime {
namespace {

std::vector<const ir::Constant*> constant_inputs(const ir::Node& node) {
  std::vector<const ir::Constant*> constants;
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

class PlanBuilder {
 public:
  PlanBuilder(const ir::Graph& graph, passes::Compilation& compilation, SeededOperations& seeded)
      : compilation_(&compilation), seeded_(&seeded), memory_(plan_memory(graph, compilation)) {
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
    compilation.threads().run(std::ssize(kept_),
                              [&](int64_t i) { plan.constants[kept_[i].first] = keep(*kept_[i].second); });
  }

  Plan plan;

 private:
  std::vector<Preparation> prepare(const std::vector<ir::Node*>& nodes) const {
    std::vector<Preparation> preparations;
    std::vector<Operation*> operations;
    for (const ir::Node* node : nodes) {
      preparations.emplace_back(constant_inputs(*node));
      operations.push_back(&compilation_->operation(*node));
    }
    // Without weights to pack, the pool's threads are not worth waking.
    const auto has_weights = [](const ir::Node* node) {
      return std::ranges::any_of(constant_inputs(*node), [](const ir::Constant* c) { return c && c->size() > 65536; });
    };
    const Threads& threads = std::ranges::any_of(nodes, has_weights) ? compilation_->threads() : single_thread();
    threads.run(std::ssize(nodes), [&](int64_t i) { operations[i]->prepare(preparations[i]); });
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
    const ir::Constant* constant = value->constant().get();
    if (constant == nullptr) return {Slot::Kind::Register, registers_.at(value)};
    const auto [entry, is_new] = constants_.try_emplace({constant, needs_contents}, std::ssize(plan.constants));
    if (is_new) {
      const bool is_small = constant->small() != nullptr;
      plan.constants.push_back(is_small ? *constant->small() : Tensor(constant->type(), constant->shape(), nullptr));
      if (needs_contents && !is_small) kept_.emplace_back(entry->second, value);
    }
    return {Slot::Kind::Constant, entry->second};
  }

  std::shared_ptr<const Operation> take_operation(const ir::Node& node) {
    std::shared_ptr<const Operation> operation = compilation_->take_operation(node);
    const ir::AttributeValue* seed = ir::find_attribute(node.op.attributes, "seed");
    return seed != nullptr ? seeded_->try_emplace(seed, operation).first->second : operation;
  }

  void add_step(const ir::Node& node, const Preparation& preparation) {
    Step step{.operation = take_operation(node), .type = node.op.type, .name = node.name, .origins = origins_of(node)};
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const bool is_read = !preparation.is_released(i) && !step.operation->traits().shape_only.contains(i);
      step.inputs.push_back(slot_of(node.input(i), is_read));
    }
    for (const ir::Value* capture : node.captures()) step.captures.push_back(slot_of(capture));
    for (const ir::Value* output : node.outputs()) {
      step.outputs.push_back(output != nullptr ? new_register(output) : Slot());
      step.placements.push_back(output != nullptr ? memory_.placements.at(output) : Placement());
    }
    for (const ir::Value* dead : memory_.deaths[&node]) step.releases.push_back(registers_.at(dead));
    free_registers_.insert(free_registers_.end(), step.releases.begin(), step.releases.end());
    for (const ir::Body& body : node.bodies) step.bodies.push_back(make_plan(*body.graph, *compilation_, *seeded_));
    plan.steps.push_back(std::move(step));
  }

  passes::Compilation* compilation_;
  SeededOperations* seeded_;
  MemoryPlan memory_;
  std::unordered_map<const ir::Value*, int> registers_;
  std::vector<int> free_registers_;
  std::map<std::pair<const ir::Constant*, bool>, int> constants_;
  std::vector<std::pair<int, const ir::Value*>> kept_;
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
