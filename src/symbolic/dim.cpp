#include "symbolic/dim.h"

#include <algorithm>

#include "base/error.h"
#include "base/once.h"
#include "symbolic/symbol_table.h"

namespace ortolan::impl {
namespace {

using detail::both_constant;
using detail::DimOperation;

// Belongs to no table.
const Expression* unknown_expression() {
  return &once([] { return Expression(); });
}

/// The table of two dimensions that are not both constant; null if either is unknown.
SymbolTable* table_of(Dim a, Dim b) {
  if (!a.is_known() || !b.is_known()) return nullptr;
  return (a.is_constant() ? b : a).expression()->table;
}

}  // namespace

Dim Dim::unknown() { return Dim(unknown_expression()); }

bool Dim::is_known() const { return is_constant() || expression_->table != nullptr; }

bool Dim::follows_from_inputs() const { return is_constant() || expression_->follows_from_inputs; }

int64_t Dim::evaluate(std::span<const int64_t> symbols) const {
  return is_constant() ? value_ : expression_->table->evaluate(*expression_, symbols);
}

Dim detail::combine(DimOperation operation, Dim a, Dim b) {
  SymbolTable* table = table_of(a, b);
  return table != nullptr ? table->combine(operation, a, b) : Dim::unknown();
}

bool detail::prove_equal(Dim a, Dim b) {
  return table_of(a, b) != nullptr && (a.expression() == b.expression() || (a - b).is(0));
}

bool detail::prove_at_most(Dim a, Dim b, int64_t margin) {
  const SymbolTable* table = table_of(a, b);
  if (table == nullptr) return false;
  const auto least_gap = static_cast<double>(margin);
  return table->bounds(b).low - table->bounds(a).high >= least_gap || table->bounds(b - a).low >= least_gap;
}

Dim operator-(Dim a, Dim b) {
  return both_constant(a, b) ? checked_subtract(a.value(), b.value()) : combine(DimOperation::Subtract, a, b);
}

Dim floor_div(Dim a, Dim b) {
  if (known_at_most(b, 0)) invalid_argument("a size is divided by {}. The divisor must be positive.", b);
  return both_constant(a, b) ? floor_div(a.value(), b.value()) : combine(DimOperation::FloorDivide, a, b);
}

Dim ceil_div(Dim a, Dim b) {
  return both_constant(a, b) && b.value() > 0 ? ceil_div(a.value(), b.value()) : floor_div(a + b - 1, b);
}

Dim min(Dim a, Dim b) {
  if (known_at_most(a, b)) return a;
  return known_at_most(b, a) ? b : combine(DimOperation::Min, a, b);
}

Dim max(Dim a, Dim b) {
  if (known_at_most(a, b)) return b;
  return known_at_most(b, a) ? a : combine(DimOperation::Max, a, b);
}

bool assume_equal(Dim a, Dim b) {
  if (known_equal(a, b)) return true;
  return !known_different(a, b) && table_of(a, b) != nullptr && table_of(a, b)->assume_zero(a - b);
}

bool assume_at_most(Dim a, Dim b) {
  if (known_at_most(a, b)) return true;
  return !known_less(b, a) && table_of(a, b) != nullptr && table_of(a, b)->assume_not_negative(b - a);
}

std::optional<Dim> unify(Dim a, Dim b) {
  if (assume_equal(a, b)) return b.is_constant() ? b : a;
  if (known_different(a, b)) return std::nullopt;
  return !a.is_known() || (b.follows_from_inputs() && !a.is_constant()) ? b : a;
}

std::optional<Dim> broadcast(Dim a, Dim b) {
  if (a.is(1)) return b;
  if (b.is(1)) return a;
  if (both_constant(a, b)) return a.value() == b.value() ? std::optional(a) : std::nullopt;
  if (a.is_constant()) return a;
  if (b.is_constant()) return b;
  return assume_equal(a, b) ? a : Dim::unknown();
}

std::string to_string(Dim dim) {
  if (dim.is_constant()) return std::to_string(dim.value());
  return dim.is_known() ? dim.expression()->table->describe(*dim.expression()) : "?";
}

std::string to_string(const Dims& dims) { return "[" + join(dims) + "]"; }

Dim product(const Dims& dims) {
  Dim result = 1;
  for (const Dim dim : dims) result = result * dim;
  return result;
}

bool known_equal(const Dims& a, const Dims& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](Dim x, Dim y) { return known_equal(x, y); });
}

std::optional<Shape> constant_shape(const Dims& dims) {
  Shape shape;
  for (const Dim dim : dims) {
    if (!dim.is_constant()) return std::nullopt;
    shape.push_back(dim.value());
  }
  return shape;
}

Dims broadcast(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  for (int back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const Dim x = a[a.size() - back];
    const Dim y = b[b.size() - back];
    const std::optional<Dim> size = broadcast(x, y);
    if (!size) {
      invalid_argument(
          "shapes {} and {} do not broadcast: axis {} has sizes {} and {}. Counting from the last axis, sizes must be "
          "equal or 1; check the shapes of the model's inputs.",
          a, b, -back, x, y);
    }
    result[result.size() - back] = *size;
  }
  return result;
}

bool may_broadcast_to(const Dims& from, const Dims& to) {
  if (from.size() > to.size()) return false;
  return std::equal(from.begin(), from.end(), to.end() - from.size(),
                    [](Dim size, Dim target) { return !known_different(size, 1) || !known_different(size, target); });
}

}  // namespace ortolan::impl
