#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/attribute.h"
#include "ir/domains.h"
#include "ir/edges.h"
#include "symbolic/fact.h"

namespace ortolan::impl::ir {

/// An edge of a graph: an input, a capture, a constant or a node's output.
class Value {
 public:
  std::string name;
  /// Filled in by shape inference; a constant's from the start.
  Fact fact;

  /// Null unless a node computes the value.
  Node* producer() const { return producer_; }
  const ConstantPtr& constant() const { return constant_; }
  /// Once for each time that a node reads or captures the value.
  const Users& users() const { return users_; }
  bool is_graph_output() const { return output_uses_ > 0; }
  bool is_used() const { return !users_.empty() || is_graph_output(); }
  /// Below the graph's `value_count`, for tables with an entry for each value.
  size_t index() const { return index_; }

 private:
  friend class Graph;
  Node* producer_ = nullptr;
  ConstantPtr constant_;
  Users users_;
  int output_uses_ = 0;
  uint32_t index_ = 0;
};

/// A graph attribute, such as If's "then_branch".
struct Body {
  std::string name;
  std::unique_ptr<Graph> graph;
};

/// All of a node but its connections.
struct Operator {
  std::string type;
  Attributes attributes;
  std::string domain;
  /// The version of `domain` that the model, or the function around the node, imports.
  int opset = kNewestOpset;
  /// What the model says of the outputs. It is read only for a session that has custom operators.
  std::vector<DeclaredType> declared_outputs;
  /// Another provider than the CPU has taken the node. `domain` is then one that no rule knows.
  bool is_delegated = false;
  /// Its kernel may read an integer attribute as a float. For a node that a program writes: in a model, that is a
  /// fault.
  bool integers_serve_as_floats = false;

  void delegate();
  /// The domain as the model spells it.
  std::string_view original_domain() const;
};

class Node {
 public:
  Operator op;
  std::string name;
  /// For a node that a pass made, the names of the model's nodes that it stands for.
  std::vector<std::string> origins;
  std::vector<Body> bodies;

  /// An omitted optional input or output is null.
  const ValueList& inputs() const { return inputs_; }
  const ValueList& outputs() const { return outputs_; }
  /// The values of this graph that the bodies read. Each body has a capture of its own for each, in this order.
  const ValueList& captures() const { return captures_; }
  /// Null past the end too.
  Value* input(size_t index) const { return index < inputs_.size() ? inputs_[index] : nullptr; }
  Value* output(size_t index = 0) const { return index < outputs_.size() ? outputs_[index] : nullptr; }

  bool is(OperatorName name_of_op) const { return op.type == name_of_op.type && op.domain == name_of_op.domain; }

  /// Null if the attribute is absent or of another type.
  template <class T>
  const T* attribute(std::string_view attribute_name) const {
    return std::get_if<T>(find_attribute(op.attributes, attribute_name));
  }
  template <class T>
  T attribute(std::string_view attribute_name, const T& fallback) const {
    const T* value = attribute<T>(attribute_name);
    return value != nullptr ? *value : fallback;
  }

  /// For messages, such as "Gather 'embeddings/word'".
  std::string label() const;

  /// In the graph's order. A removed node keeps its address, and the successor that it had.
  Node* next() const { return next_; }
  bool is_removed() const { return removed_; }
  const Graph& graph() const { return *graph_; }
  /// Below the graph's `node_count`, for tables with an entry for each node. It says nothing of the order.
  size_t index() const { return index_; }

 private:
  friend class Graph;
  ValueList inputs_, outputs_, captures_;
  const Graph* graph_ = nullptr;
  Node* previous_ = nullptr;
  Node* next_ = nullptr;
  uint32_t index_ = 0;
  bool removed_ = false;
};

/// Nodes in an order in which they can run. All edits go through the graph, which keeps producers and users in step.
/// A body is closed: it reaches outer values only through its captures, and outer constants through its own values.
class Graph {
 public:
  /// As the model declares them, for a body whose node must make up inputs, such as an empty cache.
  std::vector<DeclaredType> declared_inputs;
  /// As the model declares them, for a body whose loop may never run.
  std::vector<DeclaredType> declared_outputs;

  Graph();
  ~Graph();
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  const std::vector<Value*>& inputs() const { return inputs_; }
  const std::vector<Value*>& captures() const { return captures_; }
  /// Any value may be an output, and more than once.
  const std::vector<Value*>& outputs() const { return outputs_; }
  Node* first_node() const { return first_; }
  /// A snapshot, which edits leave as it is.
  std::vector<Node*> nodes() const;
  /// Of all that the graph has ever had.
  size_t node_count() const;
  size_t value_count() const;

  /// A value that is waiting for its node.
  Value* add_value(std::string name);
  Value* add_input(std::string name);
  Value* add_capture(std::string name);
  Value* add_constant(std::string name, ConstantPtr constant);
  void set_outputs(std::vector<Value*> outputs);

  /// Adds a node before `position`, or at the end.
  Node& add_node(Operator op, const std::vector<Value*>& inputs, const std::vector<Value*>& outputs,
                 Node* position = nullptr);
  void set_captures(Node& node, const std::vector<Value*>& captures);
  /// Makes the users of `old_value`, and the graph's outputs, read `new_value`.
  void replace_uses(Value& old_value, Value& new_value);
  /// Removes a node whose outputs are unused.
  void remove(Node& node);
  /// Puts a node before `position`, or at the end.
  void move(Node& node, Node* position);
  /// Lets go of the constants that nothing reads, and of the attributes and bodies of removed nodes. In bodies too.
  void release_unused();

  /// Restores a valid order after edits that broke it, moving as little as it can. Throws `InvalidGraph` on a cycle.
  void sort();

  /// A deep copy that shares the constants. Facts are not copied.
  std::unique_ptr<Graph> clone() const;
  /// Copies the nodes of `other` in before `position`, reading `arguments` for its inputs and then its captures.
  /// Returns what stands for its outputs.
  std::vector<Value*> splice(const Graph& other, const std::vector<Value*>& arguments, Node* position);

 private:
  struct Storage;

  void link(Node& node, Node* position);
  void unlink(Node& node);
  /// A list in the graph's memory; with a `reader`, which becomes a user of the values.
  ValueList make_list(std::span<Value* const> values, Node* reader);
  static void stop_reading(const ValueList& list);

  std::unique_ptr<Storage> storage_;
  std::vector<Value*> inputs_, captures_, outputs_;
  Node* first_ = nullptr;
  Node* last_ = nullptr;
};

}  // namespace ortolan::impl::ir
