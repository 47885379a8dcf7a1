#pragma once

#include "passes/patch.h"
#include "provider/node_info.h"

namespace ortolan::impl::passes {

/// Spells one of ONNX Runtime's composite operators in standard ones. Sizes are read in the graph, by Shape nodes that
/// later fold away, so a spelling needs to know no more than ranks.
class Lowering {
 public:
  Lowering(Patch& patch, ir::Node& node) : attributes(node), patch_(&patch), node_(&node) {}

  NodeInfo attributes;

  Patch& patch() const { return *patch_; }
  ir::Value* input(size_t index) const { return node_->input(index); }
  /// Whether the ranks of all the node's inputs are known.
  bool knows_ranks() const;
  /// Throws if the input is known to have another rank; `layout` describes its axes, as in "[batch, sequence]".
  void expect_rank(size_t index, int rank, const char* layout) const;
  bool wants(size_t output) const { return node_->output(output) != nullptr && node_->output(output)->is_used(); }
  /// Does nothing for an output that is not wanted.
  void set_output(size_t index, ir::Value* value) const;
  /// Those of the named attributes that the node has. Each is looked for with `prefix`, and passed on without.
  ir::Attributes passed_on(std::initializer_list<std::string_view> names, std::string_view prefix = {}) const;

  ir::Value* add(std::string type, std::vector<ir::Value*> inputs, ir::Attributes settings = {}) const;
  ir::Node& add_node(std::string type, std::vector<ir::Value*> inputs, ir::Attributes settings, size_t outputs,
                     int opset = kNewestOpset) const;

  /// A scalar with the type of `like`.
  ir::Value* number(float value, ir::Value* like) const;
  ir::Value* scalar(float value) const { return patch_->scalar(value); }
  /// An int64 scalar, and an int64 vector.
  ir::Value* integer(int64_t value) const { return patch_->constant(Tensor::scalar(value)); }
  ir::Value* list(const Dims& values) const { return patch_->integers(values); }
  ir::Value* cast(ir::Value* value, ElementType type) const { return patch_->cast(value, type); }
  ir::Value* to_float32(ir::Value* value) const { return cast(value, ElementType::Float32); }
  ir::Value* transpose(ir::Value* value, const Axes& order) const { return patch_->transpose(value, order); }
  /// `a + b`, where either may be null.
  ir::Value* sum(ir::Value* a, ir::Value* b) const;
  /// The size of an axis, as a vector of one element.
  ir::Value* size(ir::Value* value, int64_t axis) const;
  /// 0, 1, ... up to such a size.
  ir::Value* positions(ir::Value* count) const;
  /// The sizes of the axes before `end`, which counts from the back if it is negative.
  ir::Value* leading_sizes(ir::Value* value, int64_t end) const { return add("Shape", {value}, {{"end", end}}); }
  /// `value` in the shape that these vectors of sizes make together. A size of 0 means 0.
  ir::Value* reshape(ir::Value* value, std::vector<ir::Value*> sizes) const;

 private:
  Patch* patch_;
  ir::Node* node_;
};

/// Whether a node of the graph or of its bodies may be one that a lowering rule replaces, going by its operator.
bool may_need_lowering(const ir::Graph& graph);

/// Runs `spell`, which returns false if it knows too little, and puts the node's name on its errors.
bool lower(Patch& patch, ir::Node& node, bool (*spell)(Lowering&));

/// The rule for an operator that `Spell` spells.
template <bool (*Spell)(Lowering&)>
bool lower_by(Patch& patch, ir::Node& node) {
  return lower(patch, node, Spell);
}

}  // namespace ortolan::impl::passes
