#include "cpu/math/symbolic_elements.h"

#include <algorithm>
#include <limits>
#include <vector>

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

using Int32 = std::numeric_limits<int32_t>;

bool is_huge(Dim x) { return x.is_constant() && (x.value() < Int32::min() || x.value() > Int32::max()); }

/// Tensors wrap around where a `Dim` fails, so an element that overflows, or well might, is left to the operator.
Dim unless_overflowing(ElementType type, std::span<const Dim> arguments, FunctionRef<Dim(std::span<const Dim>)> rule) {
  try {
    const Dim result = rule(arguments);
    if (result.is_constant()) return type == ElementType::Int32 && is_huge(result) ? Dim::unknown() : result;
    if (std::ranges::any_of(arguments, [&](Dim x) { return x.expression() == result.expression(); })) {
      return result;
    }
    const bool fits = type == ElementType::Int32
                          ? assume_at_most(Int32::min(), result) && assume_at_most(result, Int32::max())
                          : std::ranges::none_of(arguments, is_huge);
    return fits ? result : Dim::unknown();
  } catch (const Error&) {
    return Dim::unknown();
  }
}

}  // namespace

Dims broadcast_inputs(const Inference& op) {
  Dims dims = op.input(0).dims;
  for (size_t i = 1; i < op.input_count(); ++i) dims = broadcast(dims, op.input(i).dims);
  return dims;
}

void carry_elements(Inference& op, ElementType type, const Dims& dims, FunctionRef<Dim(std::span<const Dim>)> rule) {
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
    elements.push_back(unless_overflowing(type, arguments, rule));
  }
  if (std::ranges::any_of(elements, &Dim::is_known)) op.set_elements(0, elements);
}

}  // namespace ortolan::impl::cpu
