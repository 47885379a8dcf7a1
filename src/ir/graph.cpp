#include "ir/graph.h"

#include <algorithm>
#include <deque>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "ir/domains.h"
#include "memory/arena.h"

namespace ortolan::impl::ir {

struct Graph::Storage {
  Arena arena;
  std::pmr::deque<Value> values{&arena};
  std::pmr::deque<Node> nodes{&arena};
  /// Where each value is among the graph's outputs.
  std::pmr::unordered_multimap<const Value*, size_t> output_positions{&arena};
};

void Operator::delegate() {
  is_delegated = true;
  domain += '*';
}

std::string_view Operator::original_domain() const { return {domain.data(), domain.size() - (is_delegated ? 1 : 0)}; }

std::string Node::label() const {
  // The model's user has never heard of Ortolan's own operators.
  const std::string type = op.domain == kFusedDomain ? "Node" : op.type;
  if (!name.empty()) return format("{} '{}'", type, name);
  const auto named = std::ranges::find_if(outputs_, [](const Value* value) { return value && !value->name.empty(); });
  return named == outputs_.end() ? op.type : format("{} for '{}'", type, (*named)->name);
}

Graph::Graph() : storage_(std::make_unique<Storage>()) {}

Graph::~Graph() = default;

std::vector<Node*> Graph::nodes() const {
  std::vector<Node*> all;
  for (Node* node = first_; node != nullptr; node = node->next_) all.push_back(node);
  return all;
}

size_t Graph::node_count() const { return storage_->nodes.size(); }

size_t Graph::value_count() const { return storage_->values.size(); }

Value* Graph::add_value(std::string name) {
  Value& value = storage_->values.emplace_back();
  value.name = std::move(name);
  value.index_ = static_cast<uint32_t>(value_count() - 1);
  return &value;
}

Value* Graph::add_input(std::string name) { return inputs_.emplace_back(add_value(std::move(name))); }

Value* Graph::add_capture(std::string name) { return captures_.emplace_back(add_value(std::move(name))); }

Value* Graph::add_constant(std::string name, ConstantPtr constant) {
  Value* value = add_value(std::move(name));
  value->fact = Fact(constant->type(), Dims(constant->shape()));
  value->fact.value = constant->small();
  value->constant_ = std::move(constant);
  return value;
}

void Graph::set_outputs(std::vector<Value*> outputs) {
  for (Value* value : outputs_) --value->output_uses_;
  outputs_ = std::move(outputs);
  storage_->output_positions.clear();
  for (size_t i = 0; i < outputs_.size(); ++i) {
    ++outputs_[i]->output_uses_;
    storage_->output_positions.emplace(outputs_[i], i);
  }
}

ValueList Graph::make_list(std::span<Value* const> values, Node* reader) {
  if (values.empty()) return {};
  auto* const slots = storage_->arena.make_array<Value*>(values.size());
  std::ranges::copy(values, slots);
  ValueList list(std::span<Value* const>(slots, values.size()));
  if (reader == nullptr) return list;
  list.uses_ = storage_->arena.make_array<Use>(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    list.uses_[i] = {.user = reader, .slot = &slots[i]};
    if (slots[i] != nullptr) slots[i]->users_.add(list.uses_[i]);
  }
  return list;
}

void Graph::stop_reading(const ValueList& list) {
  for (size_t i = 0; i < list.size(); ++i) {
    if (list[i] != nullptr) list[i]->users_.drop(list.uses_[i]);
  }
}

void Graph::link(Node& node, Node* position) {
  node.next_ = position;
  node.previous_ = std::exchange(position != nullptr ? position->previous_ : last_, &node);
  (node.previous_ != nullptr ? node.previous_->next_ : first_) = &node;
}

void Graph::unlink(Node& node) {
  (node.previous_ != nullptr ? node.previous_->next_ : first_) = node.next_;
  (node.next_ != nullptr ? node.next_->previous_ : last_) = node.previous_;
}

Node& Graph::add_node(Operator op, const std::vector<Value*>& inputs, const std::vector<Value*>& outputs,
                      Node* position) {
  size_t input_count = inputs.size();
  while (input_count > 0 && inputs[input_count - 1] == nullptr) --input_count;
  Node& node = storage_->nodes.emplace_back();
  node.graph_ = this;
  node.index_ = static_cast<uint32_t>(node_count() - 1);
  node.op = std::move(op);
  node.inputs_ = make_list({inputs.data(), input_count}, &node);
  node.outputs_ = make_list(outputs, nullptr);
  for (Value* value : node.outputs_) {
    if (value != nullptr) value->producer_ = &node;
  }
  link(node, position);
  return node;
}

void Graph::set_captures(Node& node, const std::vector<Value*>& captures) {
  stop_reading(node.captures_);
  node.captures_ = make_list(captures, &node);
}

void Graph::replace_uses(Value& old_value, Value& new_value) {
  if (&old_value == &new_value) return;
  while (Use* use = old_value.users_.first_) {
    old_value.users_.drop(*use);
    *use->slot = &new_value;
    new_value.users_.add(*use);
  }
  for (; old_value.is_graph_output(); --old_value.output_uses_, ++new_value.output_uses_) {
    auto position = storage_->output_positions.extract(&old_value);
    position.key() = outputs_[position.mapped()] = &new_value;
    storage_->output_positions.insert(std::move(position));
  }
}

void Graph::remove(Node& node) {
  stop_reading(node.inputs_);
  set_captures(node, {});
  node.removed_ = true;
  unlink(node);
}

void Graph::move(Node& node, Node* position) {
  if (&node == position) return;
  unlink(node);
  link(node, position);
}

void Graph::release_unused() {
  for (Value& value : storage_->values) {
    if (!value.constant_ || value.is_used()) continue;
    value.constant_.reset();
    value.fact.value = nullptr;
  }
  for (Node& node : storage_->nodes) {
    if (node.removed_) {
      node.op.attributes.clear();
      node.bodies.clear();
    }
    for (const Body& body : node.bodies) body.graph->release_unused();
  }
  storage_->arena.shrink_to_fit();
}

void Graph::sort() {
  enum class Mark : uint8_t { Unseen, Open, Placed };
  std::vector<Mark> marks(node_count());
  std::vector<Node*> order;
  std::vector<std::pair<Node*, size_t>> path;  // Not recursion: a chain of nodes may be longer than the stack allows.
  const auto visit = [&](Node* node) {
    if (marks[node->index_] == Mark::Open) {
      invalid_graph("{} depends on its own output, so the graph has a cycle. Export the model again.", node->label());
    }
    if (marks[node->index_] == Mark::Placed) return;
    marks[node->index_] = Mark::Open;
    path.emplace_back(node, 0);
  };
  for (Node* root = first_; root != nullptr; root = root->next_) {
    for (visit(root); !path.empty();) {
      Node* node = path.back().first;
      const size_t index = path.back().second++;
      const size_t inputs = node->inputs_.size();
      if (index < inputs + node->captures_.size()) {
        const Value* value = index < inputs ? node->inputs_[index] : node->captures_[index - inputs];
        if (value != nullptr && value->producer_ != nullptr) visit(value->producer_);
      } else {
        marks[node->index_] = Mark::Placed;
        order.push_back(node);
        path.pop_back();
      }
    }
  }
  first_ = last_ = nullptr;
  for (Node* node : order) link(*node, nullptr);
}

std::unique_ptr<Graph> Graph::clone() const {
  auto copy = std::make_unique<Graph>();
  copy->declared_inputs = declared_inputs;
  copy->declared_outputs = declared_outputs;
  std::vector<Value*> arguments;
  arguments.reserve(inputs_.size() + captures_.size());
  for (const Value* value : inputs_) arguments.push_back(copy->add_input(value->name));
  for (const Value* value : captures_) arguments.push_back(copy->add_capture(value->name));
  copy->set_outputs(copy->splice(*this, arguments, nullptr));
  return copy;
}

std::vector<Value*> Graph::splice(const Graph& other, const std::vector<Value*>& arguments, Node* position) {
  std::vector<Value*> twins(other.value_count());
  auto argument = arguments.begin();
  for (const Value* value : other.inputs_) twins[value->index_] = *argument++;
  for (const Value* value : other.captures_) twins[value->index_] = *argument++;
  const auto twin_of = [&](const Value* value) -> Value* {
    if (value == nullptr) return nullptr;
    Value*& twin = twins[value->index_];
    if (twin == nullptr) twin = value->constant_ ? add_constant(value->name, value->constant_) : add_value(value->name);
    return twin;
  };
  const auto twins_of = [&](std::span<Value* const> values) {
    std::vector<Value*> result(values.size());
    std::ranges::transform(values, result.begin(), twin_of);
    return result;
  };
  for (const Node* node = other.first_; node != nullptr; node = node->next_) {
    Node& twin = add_node(node->op, twins_of(node->inputs_), twins_of(node->outputs_), position);
    twin.name = node->name;
    twin.origins = node->origins;
    set_captures(twin, twins_of(node->captures_));
    for (const Body& body : node->bodies) twin.bodies.push_back({body.name, body.graph->clone()});
  }
  return twins_of(other.outputs_);
}

}  // namespace ortolan::impl::ir
