#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compute/elementwise/program.h"
#include "ir/graph.h"
#include "passes/compilation.h"

// The questions that rules ask about values and nodes.
namespace ortolan::impl::passes {

bool is_float32(const ir::Value* value);

/// The node that computes `value` as its first output, if it is of this operator.
ir::Node* made_by(const ir::Value* value, OperatorName name);

/// The one node that reads `value`, however often; null if there are others or the value is an output of the graph.
ir::Node* sole_user(const ir::Value* value);

/// False for an absent value.
bool is_used(const ir::Value* value);

/// True for an absent value.
inline bool is_fixed(const ir::Value* value) { return value == nullptr || value->constant(); }
inline bool has_one_element(const ir::Value* value) { return value->fact.is_tensor() && value->fact.size().is(1); }

/// The node's inputs, with another first one.
inline std::vector<ir::Value*> inputs_with_first(const ir::Node& node, ir::Value* first) {
  std::vector<ir::Value*> inputs = node.inputs();
  inputs[0] = first;
  return inputs;
}
/// Whether only the node's first output is used.
bool only_first_output_is_used(const ir::Node& node);

/// The element of a constant that has exactly one, of a float or integer type.
std::optional<double> scalar_of(const ir::Value* value);

/// Whether `value` is a constant of numbers that all equal `number`.
bool is_filled_with(const ir::Value* value, double number);

/// Whether `value` is a float32 constant with a denormal element, which a product would flush if it took that in.
bool has_denormals(const ir::Value* value);

/// The elements of a small constant of integers.
std::optional<Shape> integers_of(const ir::Value* value);

bool follow_from_inputs(const Dims& dims);

/// Whether `from` broadcasts to `to` without enlarging it, which may become a guard.
bool broadcasts_to(const Dims& from, const Dims& to);

/// Whether the value is a constant whose shape is [size], perhaps after some 1s.
bool is_constant_row(const ir::Value* value, Dim size);

inline bool are_equal(const ir::Attribute& a, const ir::Attribute& b) {
  return a.name() == b.name() && ir::same_value(a.value(), b.value());
}
/// Empty if the attribute is absent.
inline std::vector<int64_t> list_of(const ir::Node& node, const char* name) {
  return node.attribute(name, std::vector<int64_t>());
}
inline std::string text_of(const ir::Node& node, const char* name, const char* fallback) {
  return node.attribute<std::string>(name, fallback);
}
/// Of a Transpose whose output has a known rank.
Axes permutation_of(const ir::Node& transpose);

/// The axes that a Reduce operator reduces, in rising order, from its attribute or its constant input.
std::optional<Axes> reduced_axes(const ir::Node& reduce);

/// Whether the node's kernel has the trait `elementwise`, and rules may move it.
bool is_elementwise(const ir::Node& node, Compilation& compilation);

/// Whether the operator is `Discontinuous`, or this use of it.
bool is_discontinuous(const ir::Node& node, const Compilation& compilation);

/// Whether the node works on the last axis alone, by its attribute `axis`: a softmax or a normalisation.
bool works_on_last_axis(const ir::Node& node);
/// The [batch, length, heads * size] that `value` was split from as [batch, heads, length, size], or else `value`.
ir::Value* before_head_split(ir::Value* value);

/// Whether a convolution reads each pixel by itself: with one tap, and without strides or padding.
bool is_pointwise(const ir::Node& convolution);

/// Elementwise work on float32 values.
struct Expression {
  compute::Program program;
  std::vector<ir::Value*> operands;
};

/// What the node's kernel computes, if that is a program, and its operands are known to be float32.
std::optional<Expression> expression_of(const ir::Node& node, Compilation& compilation);

}  // namespace ortolan::impl::passes
