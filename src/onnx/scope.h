#pragma once

#include <exception>
#include <memory_resource>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ir/graph.h"

namespace ortolan::impl::onnx {

/// The values that the bodies of one node capture, in the order in which they were first read.
class Captures {
 public:
  size_t position_of(ir::Value* value);
  const std::vector<ir::Value*>& values() const { return values_; }
  /// Gives a body a capture of its own for each value so far.
  void complete(ir::Graph& body) const;

 private:
  std::vector<ir::Value*> values_;
  std::unordered_map<const ir::Value*, size_t> positions_;
};

class Frame;

/// What a name stands for.
struct Binding {
  /// Null for an optional input that a function's caller left out.
  ir::Value* value = nullptr;
  Frame* owner = nullptr;
  bool is_node_output = false;
  /// In place of the value: what is wrong with a constant. It belongs to the parsed model.
  const std::exception_ptr* fault = nullptr;

  bool is_constant() const { return fault != nullptr || (value != nullptr && value->constant()); }
};

/// A graph while it is being built, and its place among the graphs around it.
class Frame {
 public:
  explicit Frame(ir::Graph& graph) : graph_(&graph) {}
  /// For a body of a node of `outer`.
  Frame(ir::Graph& graph, Frame& outer, Captures& captures) : graph_(&graph), outer_(&outer), captures_(&captures) {}

  ir::Graph& graph() const { return *graph_; }
  /// This graph's value for a binding of its own or of a graph around it.
  ir::Value* reach(const Binding& binding);
  /// Sorts the nodes, if one read a value before that had its producer.
  void finish() const;

 private:
  ir::Graph* graph_;
  Frame* outer_ = nullptr;
  Captures* captures_ = nullptr;
  std::unordered_map<const ir::Value*, ir::Value*> outer_constants_;
  bool out_of_order_ = false;
};

/// The names that a graph or an inlined function defines. A function's scope shares the frame of its caller.
class Scope {
 public:
  /// The names of `outer` are visible too, unless this scope defines them itself.
  Scope(Frame& frame, const Scope* outer, size_t expected_names)
      : frame_(&frame), outer_(outer), names_(2 * expected_names, &memory_) {}

  Frame& frame() const { return *frame_; }
  ir::Graph& graph() const { return frame_->graph(); }

  /// Throws if this scope has the name already.
  void define(std::string_view name, const Binding& binding);
  /// Like `define`, but takes the place of an earlier constant of that name, and returns it.
  std::optional<Binding> redefine_constant(std::string_view name, const Binding& binding);
  /// Null if the name is not defined. Throws the fault of a constant that has one.
  const Binding* find(std::string_view name) const;

 private:
  Frame* frame_;
  const Scope* outer_;
  /// Keeps the entries in the order of the graph, which is about the order in which they are looked up.
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<std::string_view, Binding> names_;
};

}  // namespace ortolan::impl::onnx
