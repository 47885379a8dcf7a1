#pragma once

#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "ops/operators.h"
#include "passes/compilation.h"

namespace ortolan::impl::passes {

/// A rewrite in the making: new nodes, and the values that they are to replace. Nothing that exists changes until
/// `apply`, so a rule may build and then give up. New values have their facts at once.
class Patch {
 public:
  /// New nodes go before `anchor`, and take its name.
  Patch(ir::Graph& graph, ir::Node& anchor, Compilation& compilation)
      : graph_(&graph), anchor_(&anchor), compilation_(&compilation) {}

  ir::Graph& graph() const { return *graph_; }
  Compilation& compilation() const { return *compilation_; }

  ir::Node& add_node(ir::Operator op, std::vector<ir::Value*> inputs, size_t output_count);
  ir::Value* add(ir::Operator op, std::vector<ir::Value*> inputs) {
    return add_node(std::move(op), std::move(inputs), 1).output();
  }
  /// A node that takes over the name of `original`, and the model's nodes behind it.
  ir::Node& add_in_place_of(ir::Node& original, ir::Operator op, std::vector<ir::Value*> inputs);
  /// A node that does to other inputs what `original` does.
  ir::Value* add_like(ir::Node& original, std::vector<ir::Value*> inputs) {
    return add_in_place_of(original, original.op, std::move(inputs)).output();
  }

  /// `tensor` is contiguous and owns its elements.
  ir::Value* constant(Tensor tensor) const;
  ir::Value* scalar(float number) const { return constant(Tensor::scalar(number)); }
  /// An integer or bool tensor with these elements, which follow from the inputs.
  ir::Value* integers(ElementType type, const Shape& shape, const Dims& elements);
  ir::Value* integers(const Dims& elements) { return integers(ElementType::Int64, {elements.size()}, elements); }
  /// Of the dimensions, at most one does not follow from the inputs; see `can_spell`.
  ir::Value* reshape(ir::Value* value, const Dims& dims);
  ir::Value* cast(ir::Value* value, ElementType type) {
    return add({"Cast", {{"to", static_cast<int64_t>(type)}}}, {value});
  }
  ir::Value* transpose(ir::Value* value, const Axes& order);

  /// Plans a replacement. Returns false, and spoils the patch, if the two values are known to differ in type or shape.
  bool replace(ir::Value* old_value, ir::Value* new_value);
  /// Replaces the anchor's first output.
  bool replace(ir::Value* new_value) { return replace(anchor_->output(), new_value); }
  /// Tells whoever asks for the plan why `what` is not done here. Returns false.
  bool refuse(std::string_view what, std::string_view why) const;
  /// For a patch that makes nodes before the anchor read new values.
  void needs_sorting() { needs_sorting_ = true; }

  /// Makes the replacements and removes the nodes that then have no use. Returns false if the patch is spoilt.
  bool apply();
  /// Removes the new nodes that nothing uses, and leaves the patch empty.
  void discard();

 private:
  ir::Graph* graph_;
  ir::Node* anchor_;
  Compilation* compilation_;
  std::vector<ir::Node*> added_;
  std::vector<std::pair<ir::Value*, ir::Value*>> replacements_;
  std::map<const ir::Node*, ir::Node*> successors_;
  bool spoilt_ = false;
  bool needs_sorting_ = false;
};

/// Whether `Patch::reshape` can ask for this shape.
bool can_spell(const Dims& dims);

/// Removes `node` if nothing uses its outputs, and likewise whatever only it used. Returns the removed nodes.
std::vector<ir::Node*> remove_if_unused(ir::Graph& graph, ir::Node& node);

}  // namespace ortolan::impl::passes
