#include "ir/graph.h"

#include <algorithm>
#include <deque>
#include <unordered_map>
#include <utility>

#include "base/error.h"

namespace ortolan::impl::ir {

struct Graph::Storage {
  std::deque<Value> values;
  std::deque<Node> nodes;
};

std::string Node::label() const {
  if (!name.empty()) return format("{} '{}'", op.type, name);
  const auto named = std::ranges::find_if(outputs_, [](const Value* value) { return value && !value->name.empty(); });
  return named == outputs_.end() ? op.type : format("{} for '{}'", op.type, (*named)->name);
}

Graph::Graph() : storage_(std::make_unique<Storage>()) {}

Graph::~Graph() = default;

std::vector<Node*> Graph::nodes() const {
  std::vector<Node*> all;
  for (Node* node = first_; node != nullptr; node = node->next_) all.push_back(node);
  return all;
}

Value* Graph::add_value(std::string name) {
  Value& value = storage_->values.emplace_back();
  value.name = std::move(name);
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
  for (Value* value : outputs_) ++value->output_uses_;
}

void Graph::add_user(Value* value, Node& node) {
  if (value != nullptr) value->users_.push_back(&node);
}

void Graph::drop_user(Value* value, const Node& node) {
  if (value != nullptr) value->users_.erase(std::ranges::find(value->users_, &node));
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

Node& Graph::add_node(Operator op, std::vector<Value*> inputs, std::vector<Value*> outputs, Node* position) {
  while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();
  Node& node = storage_->nodes.emplace_back();
  node.op = std::move(op);
  node.inputs_ = std::move(inputs);
  node.outputs_ = std::move(outputs);
  for (Value* value : node.inputs_) add_user(value, node);
  for (Value* value : node.outputs_) {
    if (value != nullptr) value->producer_ = &node;
  }
  link(node, position);
  return node;
}

void Graph::set_input(Node& node, size_t index, Value* value) {
  if (index >= node.inputs_.size()) node.inputs_.resize(index + 1);
  drop_user(std::exchange(node.inputs_[index], value), node);
  add_user(value, node);
}

void Graph::set_captures(Node& node, std::vector<Value*> captures) {
  for (Value* value : node.captures_) drop_user(value, node);
  node.captures_ = std::move(captures);
  for (Value* value : node.captures_) add_user(value, node);
}

void Graph::replace_uses(Value& old_value, Value& new_value) {
  if (&old_value == &new_value) return;
  for (Node* user : std::exchange(old_value.users_, {})) {
    std::ranges::replace(user->inputs_, &old_value, &new_value);
    std::ranges::replace(user->captures_, &old_value, &new_value);
    new_value.users_.push_back(user);
  }
  if (old_value.is_graph_output()) std::ranges::replace(outputs_, &old_value, &new_value);
  new_value.output_uses_ += std::exchange(old_value.output_uses_, 0);
}

void Graph::remove(Node& node) {
  for (Value* value : node.inputs_) drop_user(value, node);
  set_captures(node, {});
  node.removed_ = true;
  unlink(node);
}

void Graph::sort() {
  enum class Mark : uint8_t { Unseen, Open, Placed };
  std::unordered_map<const Node*, Mark> marks;
  std::vector<Node*> order;
  std::vector<std::pair<Node*, size_t>> path;  // Not recursion: a chain of nodes may be longer than the stack allows.
  const auto visit = [&](Node* node) {
    if (marks[node] == Mark::Open) {
      invalid_graph("{} depends on its own output, so the graph has a cycle. Export the model again.", node->label());
    }
    if (marks[node] == Mark::Placed) return;
    marks[node] = Mark::Open;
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
        marks[node] = Mark::Placed;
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
  copy->declared_outputs = declared_outputs;
  std::vector<Value*> arguments;
  arguments.reserve(inputs_.size() + captures_.size());
  for (const Value* value : inputs_) arguments.push_back(copy->add_input(value->name));
  for (const Value* value : captures_) arguments.push_back(copy->add_capture(value->name));
  copy->set_outputs(copy->splice(*this, arguments, nullptr));
  return copy;
}

std::vector<Value*> Graph::splice(const Graph& other, const std::vector<Value*>& arguments, Node* position) {
  std::unordered_map<const Value*, Value*> twins{{nullptr, nullptr}};
  auto argument = arguments.begin();
  for (const Value* value : other.inputs_) twins[value] = *argument++;
  for (const Value* value : other.captures_) twins[value] = *argument++;
  const auto twins_of = [&](const std::vector<Value*>& values) {
    std::vector<Value*> result;
    for (const Value* value : values) {
      const auto [twin, is_new] = twins.try_emplace(value);
      if (is_new)
        twin->second = value->constant_ ? add_constant(value->name, value->constant_) : add_value(value->name);
      result.push_back(twin->second);
    }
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
