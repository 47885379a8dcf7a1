// A call reads a few rows of an embedding table or a corner of a mask. Where the table is computed from constants, and
// would be too large or wider than it is stored, these rules select first and compute only that part.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

constexpr int64_t kMostPrecomputed = FoldingBudget::kAllowance / 2;

/// The elements of the largest constant behind a value that a few nodes compute from constants alone.
std::optional<int64_t> largest_source(const ir::Value* value, int& nodes_left) {
  if (is_fixed(value)) return value != nullptr ? value->constant()->size() : 0;
  const ir::Node* node = value->producer();
  if (node == nullptr || node->inputs().empty() || !node->bodies.empty() || --nodes_left < 0) return std::nullopt;
  int64_t largest = 0;
  for (const ir::Value* input : node->inputs()) {
    const std::optional<int64_t> size = largest_source(input, nodes_left);
    if (!size) return std::nullopt;
    largest = std::max(largest, *size);
  }
  return largest;
}

/// The node that computes the table which `selection` reads, if the table is better not computed.
ir::Node* maker_of_table(const ir::Node& selection) {
  const ir::Value* table = selection.input(0);
  if (table->producer() == nullptr || !selection.output()->fact.is_tensor()) return nullptr;
  const std::optional<Shape> shape = constant_shape(table->fact.dims);
  int nodes_left = 16;
  const std::optional<int64_t> stored = shape ? largest_source(table, nodes_left) : std::nullopt;
  if (!shape || !stored || std::ranges::all_of(selection.inputs().begin() + 1, selection.inputs().end(), is_fixed))
    return nullptr;
  const double size = std::accumulate(shape->begin(), shape->end(), 1.0, std::multiplies());
  const bool is_large = size * static_cast<double>(element_size(table->fact.type)) > kMostPrecomputed;
  return is_large || (selection.is("Gather") && static_cast<double>(*stored) == size) ? table->producer() : nullptr;
}

/// Scales in blocks along another axis have a row for each of the table's.
bool works_on_each_row(const ir::Node& node, Compilation& compilation) {
  if (!node.is("DequantizeLinear")) return is_elementwise(node, compilation);
  const int rank = node.output()->fact.rank();
  return node.attribute<int64_t>("block_size", 0) > 0 && node.input(1)->fact.rank() == rank &&
         normalize_axis(node.attribute<int64_t>("axis", 1), rank) > 0;
}

bool gather_first(Patch& patch, ir::Node& node) {
  ir::Node* maker = maker_of_table(node);
  if (maker == nullptr || !works_on_each_row(*maker, patch.compilation())) return false;
  const Fact& table = node.input(0)->fact;
  if (normalize_axis(node.attribute<int64_t>("axis", 0), table.rank()) != 0 || table.dim(0).is(1)) return false;
  std::vector<ir::Value*> operands = maker->inputs();
  for (ir::Value*& operand : operands) {
    if (operand == nullptr || operand->fact.rank() < table.rank()) continue;
    operand = operand->fact.dim(0).is(1) ? patch.reshape(operand, operand->fact.dims.slice(1))
                                         : patch.add_like(node, inputs_with_first(node, operand));
  }
  if (!maker->is("DequantizeLinear")) return patch.replace(patch.add_like(*maker, operands));
  const int64_t axis = normalize_axis(maker->attribute<int64_t>("axis", 1), table.rank()) - table.rank();
  return patch.replace(patch.add(ops::with(maker->op, {"axis", axis}), operands));
}

/// A Trilu as elementwise work on the numbers of its rows and columns.
ir::Value* spell_triangle(Patch& patch, const ir::Node& trilu) {
  const Fact& matrix = trilu.output()->fact;
  const std::optional<double> diagonal = trilu.input(1) != nullptr ? scalar_of(trilu.input(1)) : 0;
  if (!diagonal || std::abs(*diagonal) > INT32_MAX || !(kNumbers | kBool).contains(matrix.type)) return nullptr;
  const auto scalar = [&](Dim number) { return patch.integers(ElementType::Int64, {}, {number}); };
  const auto count = [&](int64_t first, Dim size) {
    return patch.add({"Range"}, {scalar(first), scalar(first + size), scalar(1)});
  };
  ir::Value* rows = patch.reshape(count(static_cast<int64_t>(*diagonal), matrix.dim(-2)), {matrix.dim(-2), 1});
  const char* comparison = trilu.attribute<int64_t>("upper", 1) != 0 ? "GreaterOrEqual" : "LessOrEqual";
  ir::Value* is_kept = patch.add({comparison}, {count(0, matrix.dim(-1)), rows});
  return patch.add({"Where"}, {is_kept, trilu.input(0), patch.cast(scalar(0), matrix.type)});
}

bool slice_first(Patch& patch, ir::Node& node) {
  ir::Node* maker = maker_of_table(node);
  if (maker != nullptr && maker->is("Trilu")) {
    const ir::Value* spelled = spell_triangle(patch, *maker);
    maker = spelled != nullptr ? spelled->producer() : nullptr;
  }
  if (maker == nullptr || maker->is("DequantizeLinear") || !is_elementwise(*maker, patch.compilation())) return false;
  const Dims& dims = node.input(0)->fact.dims;
  std::vector<ir::Value*> operands = maker->inputs();
  bool slices_any = false;
  for (ir::Value*& operand : operands) {
    if (operand == nullptr || has_one_element(operand)) continue;
    if (!known_equal(operand->fact.dims, dims)) operand = patch.add({"Expand"}, {operand, patch.integers(dims)});
    operand = patch.add(node.op, inputs_with_first(node, operand));
    slices_any = true;
  }
  return slices_any && patch.replace(patch.add(maker->op, operands));
}

}  // namespace

void add_table_row_rules(Rules& rules) {
  rules.push_back({"Gather", gather_first});
  rules.push_back({"Slice", slice_first});
}

}  // namespace ortolan::impl::passes
