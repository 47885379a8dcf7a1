#include "runtime/memory_plan.h"

#include <algorithm>

namespace ortolan::impl::runtime {
namespace {

/// A guess at the value's bytes, good enough to tell the large from the small.
double typical_size(const Fact& fact) {
  constexpr double kTypicalDim = 64;
  if (!fact.is_tensor()) return kTypicalDim * kTypicalDim;
  auto size = static_cast<double>(element_size(fact.type));
  for (const Dim dim : fact.dims) size *= dim.is_constant() ? static_cast<double>(dim.value()) : kTypicalDim;
  return size;
}

std::optional<size_t> input_to_update(const ir::Node& node, const Traits& traits, const ir::Value& output) {
  const auto position = std::ranges::find(node.outputs(), &output) - node.outputs().begin();
  const std::optional<size_t> index = traits.continues.input_of(position);
  const ir::Value* input = index ? node.input(*index) : nullptr;
  return input != nullptr && input->users().size() == 1 && input->producer() == nullptr && !input->is_graph_output()
             ? index
             : std::nullopt;
}

/// Buffers that are free for the next value.
class FreeBuffers {
 public:
  /// The best fit, and of equal fits the last one freed, which is still in the cache. Nothing if none is near the size.
  std::optional<int> take(double size, const std::vector<double>& sizes) {
    constexpr double kWorstFit = 64;
    constexpr int64_t kLookBack = 64;
    const auto misfit = [&](int buffer) {
      return sizes[buffer] >= size ? (sizes[buffer] + 1) / (size + 1) : 2 * (size + 1) / (sizes[buffer] + 1);
    };
    const auto last = buffers_.rbegin() + std::min<int64_t>(kLookBack, std::ssize(buffers_));
    const auto best = std::min_element(buffers_.rbegin(), last, [&](int a, int b) { return misfit(a) < misfit(b); });
    if (best == last || misfit(*best) > kWorstFit) return std::nullopt;
    const int buffer = *best;
    buffers_.erase(std::next(best).base());
    return buffer;
  }

  void give(int buffer) { buffers_.push_back(buffer); }

 private:
  std::vector<int> buffers_;
};

class Planner {
 public:
  Planner(const ir::Graph& graph, passes::Compilation& compilation)
      : plan(graph), compilation_(&compilation), lives_(graph) {
    for (int i = 0; i < std::ssize(graph.outputs()); ++i) mark_escaping(graph.outputs()[i], i);
    for (const ir::Node* node = graph.first_node(); node != nullptr; node = node->next()) place_outputs(*node);
    plan.buffer_count = static_cast<int>(sizes_.size());
  }

  MemoryPlan plan;

 private:
  struct Life {
    size_t reads = 0;
    /// The values that may be views of this one, and the one of which it may be a view.
    size_t viewers = 0;
    const ir::Value* viewed = nullptr;
    bool holds_buffer = false;
    /// The position among the graph's outputs of the one whose elements it holds.
    std::optional<int> output;
  };

  bool keeps_order(const ir::Node& node) const { return compilation_->has(node, Reshapes); }
  const Traits& traits(const ir::Node& node) const { return compilation_->operation(node).traits(); }

  /// An output is computed straight into the memory that the caller gets, also through a change of shape.
  void mark_escaping(const ir::Value* value, int output) {
    while (!lives_[value].output) {
      lives_[value].output = output;
      if (value->producer() == nullptr || !keeps_order(*value->producer())) return;
      value = value->producer()->input(0);
    }
  }

  /// One copy where the view is made is better than one in each reader that cannot take strides.
  Placement::Views views_for(const ir::Value& value) const {
    if (lives_[&value].output) {
      return keeps_order(*value.producer()) ? Placement::Views::Contiguous : Placement::Views::Never;
    }
    for (const ir::Node* user : value.users()) {
      for (size_t i = 0; i < user->inputs().size() && i < 64; ++i) {
        if (user->input(i) == &value && !traits(*user).strided.contains(i) && !traits(*user).shape_only.contains(i)) {
          return Placement::Views::Contiguous;
        }
      }
    }
    return Placement::Views::Any;
  }

  const ir::Value* input_to_overwrite(const ir::Node& node) {
    const Fact& result = node.output()->fact;
    for (size_t i = 0; i < node.inputs().size() && i < 8; ++i) {
      const ir::Value* input = node.input(i);
      if (input == nullptr || !traits(node).overwrites.contains(i) || input->users().empty()) continue;
      const Life& life = lives_[input];
      if (life.holds_buffer && life.viewed == nullptr && life.viewers == 0 && life.reads + 1 == input->users().size() &&
          result.is_tensor() && input->fact.is_tensor() && input->fact.type == result.type &&
          known_equal(input->fact.dims, result.dims)) {
        return input;
      }
    }
    return nullptr;
  }

  // A view seldom needs its buffer, so it must not keep a large one from other values.
  FreeBuffers& free_buffers_for(const Life& life) { return life.viewed != nullptr ? free_for_views_ : free_; }

  void place(const ir::Node& node, const ir::Value& value) {
    Placement& placement = plan.placements[&value];
    Life& life = lives_[&value];
    if (traits(node).views) placement.views = views_for(value);
    if (placement.views != Placement::Views::Never) {
      life.viewed = node.input(0);
      ++lives_[life.viewed].viewers;
    }
    if (life.output) {
      placement.output = *life.output;
      placement.is_reshaped = node.graph().outputs()[placement.output] != &value;
      placement.updates = input_to_update(node, traits(node), value);
      return;
    }

    life.holds_buffer = true;
    if (const ir::Value* overwritten = &value == node.output() ? input_to_overwrite(node) : nullptr) {
      lives_[overwritten].holds_buffer = false;
      placement = {plan.placements[overwritten].buffer, placement.views, true};
      return;
    }
    const double size = typical_size(value.fact);
    placement.buffer = free_buffers_for(life).take(size, sizes_).value_or(sizes_.size());
    if (placement.buffer == std::ssize(sizes_)) sizes_.push_back(0);
    sizes_[placement.buffer] = std::max(sizes_[placement.buffer], size);
  }

  bool is_dead(const ir::Value* value) {
    return lives_[value].reads == value->users().size() && !value->is_graph_output();
  }

  void bury_if_dead(const ir::Value* value, const ir::Node& last_reader) {
    if (!is_dead(value)) return;
    if (!value->constant()) plan.deaths[&last_reader].push_back(value);
    while (value != nullptr && is_dead(value) && lives_[value].viewers == 0) {
      const Life& life = lives_[value];
      if (life.holds_buffer) free_buffers_for(life).give(plan.placements[value].buffer);
      value = life.viewed;
      if (value != nullptr) --lives_[value].viewers;
    }
  }

  void place_outputs(const ir::Node& node) {
    for (const ir::Value* output : node.outputs()) {
      if (output != nullptr) place(node, *output);
    }
    for (const auto* values : {&node.inputs(), &node.captures()}) {
      for (const ir::Value* value : *values) {
        if (value == nullptr) continue;
        ++lives_[value].reads;
        bury_if_dead(value, node);
      }
    }
    for (const ir::Value* output : node.outputs()) {
      if (output != nullptr) bury_if_dead(output, node);
    }
    if (node.output() != nullptr && &node.graph() != compilation_->main_graph)
      plan.placements[node.output()].takes_over = dying_input(node);
  }

  std::optional<size_t> dying_input(const ir::Node& node) {
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const ir::Value* input = node.input(i);
      if (input != nullptr && traits(node).overwrites.contains(i) && !input->constant() && is_dead(input)) return i;
    }
    return std::nullopt;
  }

  passes::Compilation* compilation_;
  ir::Table<ir::Value, Life> lives_;
  std::vector<double> sizes_;
  FreeBuffers free_;
  FreeBuffers free_for_views_;
};

}  // namespace

MemoryPlan plan_memory(const ir::Graph& graph, passes::Compilation& compilation) {
  return std::move(Planner(graph, compilation).plan);
}

}  // namespace ortolan::impl::runtime
