#include "cpu/math/symbolic_elements.h"

#include <algorithm>
#include <vector>

#include "symbolic/symbol_table.h"

namespace ortolan::impl::cpu {
namespace {

/// The element of an input that broadcasting puts at `position`.
Dim element_at(const Fact& input, const Shape& position) {
  const std::optional<Integers> elements = Integers::of(input);
  const std::optional<Shape> shape = constant_shape(input.dims);
  if (!elements || !shape) return Dim::unknown();
  int64_t index = 0;
  for (int axis = 0; axis < shape->size(); ++axis) {
    const int64_t size = (*shape)[axis];
    index = index * size + (size == 1 ? 0 : position[position.size() - shape->size() + axis]);
  }
  return (*elements)[index];
}

bool fits(ElementType type, Dim element) {
  if (type == ElementType::Int32) return assume_at_most(INT32_MIN, element) && assume_at_most(element, INT32_MAX);
  return element.is_constant() || (element.is_known() && element.expression()->table->assume_int64(element));
}

}  // namespace

Dims broadcast_inputs(const Inference& op) {
  Dims dims = op.input(0).dims;
  for (size_t i = 1; i < op.input_count(); ++i) dims = broadcast(dims, op.input(i).dims);
  return dims;
}

Dim unless_wrapping(ElementType type, std::span<const Dim> arguments, ElementRule rule) {
  try {
    const Dim result = rule(arguments);
    const auto is_result = [&](Dim x) { return !x.is_constant() && x.expression() == result.expression(); };
    return std::ranges::any_of(arguments, is_result) || fits(type, result) ? result : Dim::unknown();
  } catch (const Error&) {
    return Dim::unknown();
  }
}

void carry_elements(Inference& op, ElementType type, const Dims& dims, ElementRule rule) {
  if (!op.is_compiling()) return;
  for (size_t i = 0; i < op.input_count(); ++i) {
    if (!(kIndices | kBool).contains(op.input(i).type)) return;
  }
  const std::optional<Shape> shape = constant_shape(dims);
  if (!shape || element_count(*shape) > kMaxRank) return;

  Dims elements;
  std::vector<Dim> arguments(op.input_count());
  for (int64_t index = 0; index < element_count(*shape); ++index) {
    for (size_t i = 0; i < arguments.size(); ++i) arguments[i] = element_at(op.input(i), unravel(index, *shape));
    elements.push_back(unless_wrapping(type, arguments, rule));
  }
  if (std::ranges::any_of(elements, &Dim::is_known)) op.set_elements(0, elements);
}

}  // namespace ortolan::impl::cpu
