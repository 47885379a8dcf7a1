#include "passes/rows/region.h"

#include <algorithm>

#include "ops/layers.h"
#include "passes/fusion/attention_node.h"
#include "passes/quantized/query.h"
#include "passes/query.h"

namespace ortolan::impl::passes {
namespace {

using enum ops::Attention::Input;

bool is_same_for_all_rows(const ir::Value* value) {
  if (value == nullptr) return true;
  const Fact& fact = value->fact;
  return fact.is_tensor() && (fact.rank() == 0 || product(fact.dims.slice(0, fact.rank() - 1)).is(1));
}

bool is_axis_1(int64_t axis) { return axis == 1 || axis == -2; }

}  // namespace

std::optional<Rows> Rows::of(const ir::Value* value) {
  if (value == nullptr || !value->fact.is_tensor() || value->fact.rank() != 3) return std::nullopt;
  return Rows{value->fact.dim(0), value->fact.dim(1)};
}

bool Rows::fit(const ir::Value* value) const {
  const std::optional<Rows> other = of(value);
  return other && value->fact.type != ElementType::String && known_equal(other->batch, batch) &&
         known_equal(other->length, length);
}

bool Region::is_row_input(const ir::Node& node, size_t index) const {
  return rows_.fit(node.input(index)) && (index == 0 || is_elementwise(node, *compilation_));
}

bool Region::works_by_rows(const ir::Node& node) const {
  if (!std::ranges::all_of(node.outputs(), [&](const ir::Value* output) { return rows_.fit(output); })) return false;
  if (node.is(ops::Attention::kName)) {
    const AttentionNode attention(node);
    return !attention.causal && attention[QueryLive] == nullptr && attention[KeyLive] == nullptr;
  }
  if (node.is(ops::Linear::kName) || quantization_of(node)) return true;
  const bool by_last_axis =
      compilation_->has(node, Normalizes) || (node.is("Split") && node.attribute<int64_t>("axis") != nullptr);
  if (!is_elementwise(node, *compilation_) && !(by_last_axis && works_on_last_axis(node))) return false;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (!is_row_input(node, i) && !is_same_for_all_rows(node.input(i))) return false;
  }
  return true;
}

bool Region::is_admitted(const ir::Value* value) {
  return value == nullptr || (admitted_reads_[value] == value->users().size() &&
                              (!value->is_graph_output() || admitted_outputs_.contains(value)));
}

void Region::admit_read(ir::Value* value) {
  ++admitted_reads_[value];
  grow(value->producer());
}

void Region::admit_output(ir::Value* value) {
  admitted_outputs_.insert(value);
  grow(value->producer());
}

void Region::grow(ir::Node* candidate) {
  std::vector<ir::Node*> candidates{candidate};
  while (!candidates.empty()) {
    ir::Node* node = candidates.back();
    candidates.pop_back();
    if (node == nullptr || contains(node)) continue;
    if (!std::ranges::all_of(node->outputs(), [&](const ir::Value* value) { return is_admitted(value); })) continue;
    if (!works_by_rows(*node)) continue;
    members_.insert(node);
    joined_.push_back(node);
    for (size_t i = 0; i < node->inputs().size(); ++i) {
      if (!is_row_input(*node, i)) continue;
      ++admitted_reads_[node->input(i)];
      candidates.push_back(node->input(i)->producer());
    }
  }
}

void Region::rebuild(Patch& patch, ir::Node& node, FunctionRef<ir::Value*(ir::Value*)> reduce, Reduced& reduced) const {
  std::vector<ir::Value*> inputs = node.inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (is_row_input(node, i)) inputs[i] = reduce(inputs[i]);
  }
  const ir::Node& smaller = patch.add_in_place_of(node, node.op, inputs);
  for (size_t i = 0; i < node.outputs().size(); ++i) reduced[node.output(i)] = smaller.output(i);
}

bool Region::has_matrix_product() const {
  return std::ranges::any_of(joined_, [&](const ir::Node* node) { return compilation_->has(*node, SumsProducts); });
}

bool selects_rows(const ir::Node& node) {
  if (!(node.is("Gather") || node.is("Slice")) || !node.output()->fact.is_tensor()) return false;
  const std::optional<Rows> rows = Rows::of(node.input(0));
  if (!rows || !rows->length.follows_from_inputs()) return false;
  if (node.is("Gather")) {
    return is_axis_1(node.attribute<int64_t>("axis", 0)) && node.input(1)->fact.rank() <= 1;
  }
  const std::optional<Shape> axes = integers_of(node.input(3));
  return axes && axes->size() == 1 && is_axis_1((*axes)[0]) && node.input(1)->constant() && node.input(2)->constant() &&
         (node.input(4) == nullptr || node.input(4)->constant());
}

ir::Value* add_selected_positions(Patch& patch, const ir::Node& node) {
  if (node.is("Gather")) return node.input(1)->fact.rank() == 1 ? node.input(1) : patch.reshape(node.input(1), {1});
  const auto scalar = [&](Dim value) { return patch.integers(ElementType::Int64, {}, {value}); };
  ir::Value* all = patch.add({"Range"}, {scalar(0), scalar(node.input(0)->fact.dim(1)), scalar(1)});
  return patch.add({"Slice"}, {all, node.input(1), node.input(2), nullptr, node.input(4)});
}

}  // namespace ortolan::impl::passes
