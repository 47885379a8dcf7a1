#pragma once

#include <span>
#include <vector>

#include "ops/layers.h"
#include "passes/patch.h"

namespace ortolan::impl::passes {

/// The operator and inputs of a node that is one layer (ops/layers.h), to read and to change.
struct LayerNode {
  using Input = ops::layer::Input;

  /// A new one, whose inputs are given in this order; or else in the layer's own.
  LayerNode(ir::Operator its_op, const std::vector<ir::Value*>& given, std::span<const Input> order = {});
  explicit LayerNode(const ir::Node& node);

  ir::Value*& operator[](Input input) { return inputs[input]; }
  ir::Value* operator[](Input input) const { return inputs[input]; }

  /// How many inputs it needs before the operands.
  size_t input_count() const;
  /// The output's axis of channels, from the end.
  int channel_axis() const { return op.type == ops::kInt8Conv.type ? 1 - inputs[Input::Weight]->fact.rank() : -1; }
  /// Adds the node, perhaps as the successor of `original`.
  ir::Value* add_to(Patch& patch, ir::Node* original = nullptr) const;

  ir::Operator op;
  std::vector<ir::Value*> inputs;
  /// Those of its program, from 1 on.
  std::vector<ir::Value*> operands;
};

/// The layer that computes `value`, of a known rank, for `user` alone; or null.
ir::Node* layer_behind(const ir::Value* value, const ir::Node& user, const Compilation& compilation);

/// Whether `value` broadcasts to `result` and varies along no axis but this one, which counts from the end.
bool varies_along(const ir::Value* value, const Fact& result, int axis);

/// Replaces a MatMul or a Gemm by a Linear that multiplies its first two inputs, and by what else a Gemm does.
bool replace_product(Patch& patch, const ir::Node& node, LayerNode linear);

}  // namespace ortolan::impl::passes
