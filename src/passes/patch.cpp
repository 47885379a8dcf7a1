#include "passes/patch.h"

#include <algorithm>

#include "compute/convert/convert.h"
#include "passes/infer.h"
#include "passes/query.h"

namespace ortolan::impl::passes {
namespace {

bool may_be_equal(const Fact& a, const Fact& b) {
  if (!a.known || !b.known) return true;
  return a.kind == b.kind && a.type == b.type &&
         std::ranges::equal(a.dims, b.dims, [](Dim x, Dim y) { return !known_different(x, y); });
}

bool is_open(Dim dim) { return !dim.follows_from_inputs(); }

/// Records in `heir` that it now does the work of the model's nodes behind `removed`.
void inherit(ir::Node& heir, ir::Node& removed) {
  if (&heir == &removed) return;  // A patch's own node goes too if nothing reads it.
  if (!removed.name.empty()) removed.origins.push_back(removed.name);
  // The longer list is moved, not copied, so that fusing many nodes one by one stays linear.
  if (heir.origins.size() < removed.origins.size()) heir.origins.swap(removed.origins);
  for (std::string& name : removed.origins) heir.origins.push_back(std::move(name));
  removed.origins.clear();
}

}  // namespace

bool can_spell(const Dims& dims) {
  // The open size becomes -1, which the others must decide.
  const auto decides = [](Dim dim) { return is_open(dim) || assume_at_most(1, dim); };
  const auto open = std::ranges::count_if(dims, is_open);
  return open == 0 || (open == 1 && std::ranges::all_of(dims, decides));
}

std::vector<ir::Node*> remove_if_unused(ir::Graph& graph, ir::Node& node) {
  if (std::ranges::any_of(node.outputs(), is_used)) return {};
  std::vector<ir::Node*> removed;
  std::vector<ir::Node*> suspects{&node};
  while (!suspects.empty()) {
    ir::Node* suspect = suspects.back();
    suspects.pop_back();
    if (suspect->is_removed() || std::ranges::any_of(suspect->outputs(), is_used)) continue;
    for (const auto* values : {&suspect->inputs(), &suspect->captures()}) {
      for (const ir::Value* value : *values) {
        if (value != nullptr && value->producer() != nullptr) suspects.push_back(value->producer());
      }
    }
    graph.remove(*suspect);
    removed.push_back(suspect);
  }
  return removed;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): rules move their lists in.
ir::Node& Patch::add_node(ir::Operator op, std::vector<ir::Value*> inputs, size_t output_count) {
  std::vector<ir::Value*> outputs(output_count);
  for (ir::Value*& output : outputs) output = graph_->add_value({});
  ir::Node& node = graph_->add_node(std::move(op), inputs, outputs, anchor_);
  node.name = anchor_->name;
  added_.push_back(&node);
  infer(node, *compilation_);
  return node;
}

ir::Node& Patch::add_in_place_of(ir::Node& original, ir::Operator op, std::vector<ir::Value*> inputs) {
  ir::Node& node = add_node(std::move(op), std::move(inputs), original.outputs().size());
  node.name = original.name;
  successors_.emplace(&original, &node);
  return node;
}

ir::Value* Patch::constant(Tensor tensor) const {
  return graph_->add_constant({}, std::make_shared<const Constant>(std::move(tensor)));
}

ir::Value* Patch::integers(ElementType type, const Shape& shape, const Dims& elements) {
  if (const std::optional<Shape> numbers = constant_shape(elements)) {
    return constant(compute::converted(Tensor::of(shape, *numbers), type, single_thread()));
  }
  return add(ops::write(ops::Dimensions{{elements.begin(), elements.end()}, {shape.begin(), shape.end()}, type}), {});
}

ir::Value* Patch::reshape(ir::Value* value, const Dims& dims) {
  if (value->fact.is_tensor() && known_equal(value->fact.dims, dims)) return value;
  Dims target = dims;
  std::ranges::replace_if(target, is_open, Dim(-1));
  ir::Value* result = add({"Reshape", {{"allowzero", int64_t{1}}}}, {value, integers(target)});
  if (value->fact.is_tensor()) result->fact.dims = dims;
  return result;
}

ir::Value* Patch::transpose(ir::Value* value, const Axes& order) {
  if (std::ranges::is_sorted(order)) return value;
  return add({"Transpose", {{"perm", std::vector(order.begin(), order.end())}}}, {value});
}

bool Patch::replace(ir::Value* old_value, ir::Value* new_value) {
  spoilt_ |= old_value == new_value || !may_be_equal(old_value->fact, new_value->fact);
  replacements_.emplace_back(old_value, new_value);
  return !spoilt_;
}

bool Patch::refuse(std::string_view what, std::string_view why) const {
  if (compilation_->refusals != nullptr) {
    compilation_->refusals->push_back(format("{} at {}: {}", what, anchor_->label(), why));
  }
  return false;
}

bool Patch::apply() {
  if (spoilt_ || replacements_.empty()) return false;
  for (const auto& [old_value, new_value] : replacements_) {
    if (new_value->name.empty()) new_value->name = old_value->name;
    // The readers of the old value go on using its symbols.
    if (new_value->producer() != nullptr && !new_value->is_used() && old_value->fact.is_tensor() &&
        new_value->fact.is_tensor() && std::ranges::any_of(new_value->fact.dims, is_open)) {
      new_value->fact = old_value->fact;
    }
    graph_->replace_uses(*old_value, *new_value);
  }
  // The newest node that is more than a change of shape answers for those that go.
  const auto computes = [&](const ir::Node* node) { return !compilation_->has(*node, Permutes); };
  const auto heir = std::find_if(added_.rbegin(), added_.rend(), computes);
  for (const auto& [old_value, new_value] : replacements_) {
    if (old_value->producer() == nullptr) continue;
    for (ir::Node* removed : remove_if_unused(*graph_, *old_value->producer())) {
      compilation_->forget(*removed);
      if (const auto successor = successors_.find(removed); successor != successors_.end()) {
        inherit(*successor->second, *removed);
      } else if (heir != added_.rend()) {
        inherit(**heir, *removed);
      }
    }
  }
  if (needs_sorting_) graph_->sort();
  discard();
  return true;
}

void Patch::discard() {
  for (auto node = added_.rbegin(); node != added_.rend(); ++node) remove_if_unused(*graph_, **node);
  added_.clear();
  successors_.clear();
  replacements_.clear();
  spoilt_ = needs_sorting_ = false;
}

}  // namespace ortolan::impl::passes
