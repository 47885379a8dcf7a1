#include "symbolic/symbol_table.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "base/error.h"

namespace ortolan::impl {
namespace {

using detail::DimOperation;
using Bounds = SymbolTable::Bounds;

// No axis of a tensor in memory is longer, so "slice to INT64_MAX" is known to reach the end.
constexpr Bounds kSizeBounds{0, 0x1p56};
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr Bounds kNoBounds{-kInfinity, kInfinity};
// Larger expressions become unknown, which keeps inference linear in the size of the graph.
constexpr size_t kMaxTerms = 16;
constexpr size_t kMaxDegree = 8;
constexpr size_t kMaxAtomText = 400;

Polynomial polynomial_of(Dim dim) {
  return dim.is_constant() ? constant_polynomial(dim.value()) : *dim.expression()->terms;
}

/// Makes up for one rounding of each bound.
Bounds outwards(double low, double high) {
  const auto towards = [](double x, double end) { return std::abs(x) < 0x1p53 ? x : std::nextafter(x, end); };
  return {towards(low, -kInfinity), towards(high, kInfinity)};
}

Bounds multiply_bounds(Bounds a, Bounds b) {
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [low, high] =
      std::minmax({times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return outwards(low, high);
}

Dim apply(DimOperation operation, Dim a, Dim b) {
  if (operation == DimOperation::FloorDivide) return b.is(0) ? 0 : floor_div(a, b);
  return operation == DimOperation::Min ? min(a, b) : max(a, b);
}

}  // namespace

Dim SymbolTable::add_input(std::string name) {
  return add_atom({.kind = Atom::Kind::Input, .name = std::move(name), .bounds = kSizeBounds, .input = input_count_++});
}

Dim SymbolTable::opaque(const void* owner, int axis) {
  const auto [entry, is_new] = opaque_symbols_.try_emplace({owner, axis});
  if (is_new) {
    entry->second =
        add_atom({.kind = Atom::Kind::Opaque, .name = format("n{}", opaque_symbols_.size()), .bounds = kSizeBounds});
  }
  return entry->second;
}

Dim SymbolTable::add_atom(Atom atom) {
  atoms_.push_back(std::move(atom));
  return atom_dim(static_cast<int>(atoms_.size()) - 1);
}

Dim SymbolTable::atom_dim(int atom) { return intern(Polynomial{{Monomial{atom}, 1}}); }

Dim SymbolTable::intern(const std::optional<Polynomial>& polynomial) {
  if (!polynomial || polynomial->size() > kMaxTerms) return Dim::unknown();
  if (polynomial->empty()) return 0;
  if (polynomial->rbegin()->first.empty()) return polynomial->rbegin()->second;
  bool follows_from_inputs = true;
  for (const auto& [monomial, coefficient] : *polynomial) {
    if (monomial.size() > kMaxDegree) return Dim::unknown();
    for (const int index : monomial) {
      const Atom& atom = atoms_[index];
      follows_from_inputs &=
          atom.kind != Atom::Kind::Opaque && atom.a.follows_from_inputs() && atom.b.follows_from_inputs();
    }
  }
  const auto entry = expressions_.try_emplace(*polynomial).first;
  entry->second = {this, &entry->first, follows_from_inputs};
  return Dim(&entry->second);
}

Dim SymbolTable::combine(DimOperation operation, Dim a, Dim b) {
  a = resolve(a);
  b = resolve(b);
  if (!a.is_known() || !b.is_known()) return Dim::unknown();
  switch (operation) {
    case DimOperation::Add: return intern(add_multiple(polynomial_of(a), polynomial_of(b), 1));
    case DimOperation::Subtract: return intern(add_multiple(polynomial_of(a), polynomial_of(b), -1));
    case DimOperation::Multiply: return intern(multiply(polynomial_of(a), polynomial_of(b)));
    case DimOperation::FloorDivide: return divide(a, b);
    default: return operation_atom(operation, a, b);
  }
}

Dim SymbolTable::divide(Dim a, Dim b) {
  if (const auto quotient = divide_exactly(polynomial_of(a), polynomial_of(b))) return intern(quotient);
  if (!known_at_most(0, b)) return Dim::unknown();
  if (!b.is_constant() || b.is(0)) return operation_atom(DimOperation::FloorDivide, a, b);
  // (c * x + r) / c is x + r / c, which gives the many spellings of a convolution's output size one form.
  Polynomial whole;
  Polynomial rest;
  for (const auto& [monomial, coefficient] : polynomial_of(a)) {
    const int64_t left_over = coefficient % b.value();
    if (left_over != 0 && !monomial.empty()) {
      rest[monomial] = coefficient;
      continue;
    }
    if (const int64_t quotient = floor_div(coefficient, b.value()); quotient != 0) whole[monomial] = quotient;
    if (left_over != 0) rest[monomial] = left_over < 0 ? left_over + b.value() : left_over;
  }
  const Dim remainder = intern(rest);
  return intern(whole) + (remainder.is_constant() ? 0 : divide_remainder(remainder, b.value()));
}

/// (x / c + r) / d is (x + c * r) / (c * d), which keeps the size after many strided layers short.
Dim SymbolTable::divide_remainder(Dim remainder, int64_t divisor) {
  constexpr int64_t kLargestDivisor = int64_t{1} << 20;
  for (const auto& [monomial, coefficient] : polynomial_of(remainder)) {
    if (monomial.size() != 1 || coefficient != 1) continue;
    const Atom inner = atoms_[monomial[0]];
    const bool is_quotient = inner.kind == Atom::Kind::Operation && inner.operation == DimOperation::FloorDivide &&
                             inner.b.is_constant() && inner.b.value() > 0;
    const Dim rest = remainder - atom_dim(monomial[0]);
    if (is_quotient && rest.is_constant() && inner.b.value() <= kLargestDivisor / divisor) {
      return floor_div(inner.a + inner.b * rest, inner.b * divisor);
    }
  }
  return operation_atom(DimOperation::FloorDivide, remainder, divisor);
}

Dim SymbolTable::operation_atom(DimOperation operation, Dim a, Dim b) {
  if (detail::both_constant(a, b)) return apply(operation, a, b);
  if (operation != DimOperation::FloorDivide && polynomial_of(b) < polynomial_of(a)) std::swap(a, b);
  const auto [entry, is_new] =
      operation_atoms_.try_emplace({operation, polynomial_of(a), polynomial_of(b)}, Dim::unknown());
  if (!is_new) return entry->second;

  const Bounds x = bounds(a);
  const Bounds y = bounds(b);
  Atom atom{.kind = Atom::Kind::Operation, .operation = operation, .a = a, .b = b};
  if (operation == DimOperation::FloorDivide) {
    atom.name = format("floor(({}) / ({}))", a, b);
    atom.bounds = {std::min(x.low, 0.0), std::max(x.high, 0.0)};
  } else if (operation == DimOperation::Min) {
    atom.name = format("min({}, {})", a, b);
    atom.bounds = {std::min(x.low, y.low), std::min(x.high, y.high)};
  } else {
    atom.name = format("max({}, {})", a, b);
    atom.bounds = {std::max(x.low, y.low), std::max(x.high, y.high)};
  }
  if (atom.name.size() <= kMaxAtomText) entry->second = add_atom(std::move(atom));
  return entry->second;
}

Dim SymbolTable::resolve(Dim dim) {
  if (dim.is_constant() || !dim.is_known() || guards_.empty()) return dim;
  if (const auto known = resolved_.find(dim.expression()); known != resolved_.end()) return known->second;
  std::optional<Polynomial> sum = Polynomial();
  for (const auto& [monomial, coefficient] : *dim.expression()->terms) {
    std::optional<Polynomial> term = constant_polynomial(coefficient);
    for (const int index : monomial) {
      const Atom atom = atoms_[index];  // A copy: resolving may add atoms.
      Dim factor = atom.replacement ? resolve(*atom.replacement) : atom_dim(index);
      if (atom.kind == Atom::Kind::Operation) {
        const Dim a = resolve(atom.a);
        const Dim b = resolve(atom.b);
        if (a.expression() != atom.a.expression() || b.expression() != atom.b.expression()) {
          factor = apply(atom.operation, a, b);
        }
      }
      term = term && factor.is_known() ? multiply(*term, polynomial_of(factor)) : std::nullopt;
    }
    sum = sum && term ? add_multiple(*sum, *term, 1) : std::nullopt;
  }
  return resolved_[dim.expression()] = intern(sum);
}

Bounds SymbolTable::bounds(Dim dim) const {
  if (!dim.is_known()) return kNoBounds;
  if (dim.is_constant()) return outwards(static_cast<double>(dim.value()), static_cast<double>(dim.value()));
  Bounds sum{0, 0};
  for (const auto& [monomial, coefficient] : *dim.expression()->terms) {
    Bounds term = bounds(coefficient);
    for (const int index : monomial) term = multiply_bounds(term, atoms_[index].bounds);
    sum = outwards(sum.low + term.low, sum.high + term.high);
  }
  return sum;
}

auto SymbolTable::exact_value(const Atom& atom, std::span<const int64_t> symbols) const -> std::optional<Wide> {
  if (atom.kind == Atom::Kind::Input) return symbols[atom.input];
  const std::optional<Wide> a = exact_value(atom.a, symbols);
  const std::optional<Wide> b = exact_value(atom.b, symbols);
  if (!a || !b) return std::nullopt;
  if (atom.operation == DimOperation::FloorDivide) return *b <= 0 ? 0 : (*a / *b) - (*a % *b < 0 ? 1 : 0);
  return atom.operation == DimOperation::Min ? std::min(*a, *b) : std::max(*a, *b);
}

auto SymbolTable::exact_value(Dim dim, std::span<const int64_t> symbols) const -> std::optional<Wide> {
  if (dim.is_constant()) return dim.value();
  Wide sum = 0;
  for (const auto& [monomial, coefficient] : *dim.expression()->terms) {
    Wide term = coefficient;
    for (const int index : monomial) {
      const std::optional<Wide> factor = exact_value(atoms_[index], symbols);
      if (!factor || __builtin_mul_overflow(term, *factor, &term)) return std::nullopt;
    }
    if (__builtin_add_overflow(sum, term, &sum)) return std::nullopt;
  }
  return sum;
}

int64_t SymbolTable::evaluate(const Expression& expression, std::span<const int64_t> symbols) const {
  if (const std::optional<Wide> value = exact_value(Dim(&expression), symbols)) return static_cast<int64_t>(*value);
  invalid_argument("the size {} overflows 64 bits. Feed smaller inputs.", describe(expression));
}

std::string SymbolTable::describe(const Expression& expression) const {
  std::string text;
  const auto append = [&](const Monomial& monomial, int64_t coefficient) {
    std::vector<std::string> factors;
    const std::string number = std::to_string(coefficient).substr(coefficient < 0 ? 1 : 0);
    if (number != "1" || monomial.empty()) factors.push_back(number);
    for (const int index : monomial) factors.push_back(atoms_[index].name);
    if (!text.empty()) text += coefficient < 0 ? " - " : " + ";
    if (text.empty() && coefficient < 0) text += '-';
    text += join(factors, "*");
  };
  for (const auto& [monomial, coefficient] : *expression.terms) {
    if (!monomial.empty()) append(monomial, coefficient);
  }
  if (const auto constant = expression.terms->find({}); constant != expression.terms->end())
    append({}, constant->second);
  return text;
}

void SymbolTable::allow_assumptions(std::optional<std::vector<int64_t>> witness) {
  may_assume_ = true;
  witness_ = std::move(witness);
}

bool SymbolTable::holds(const Guard& guard, std::span<const int64_t> symbols) const {
  const std::optional<Wide> value = exact_value(guard.dim, symbols);
  if (!value) return false;
  if (guard.kind == Guard::Kind::Int64) return *value == static_cast<int64_t>(*value);
  return guard.kind == Guard::Kind::Zero ? *value == 0 : *value >= 0;
}

bool SymbolTable::add_guard(Guard guard) {
  if (guard.dim.is_constant()) return holds(guard, {});
  if (!may_assume_ || !guard.dim.follows_from_inputs() || (witness_ && !holds(guard, *witness_))) return false;
  const auto same = [&](const Guard& other) {
    return other.dim.expression() == guard.dim.expression() && other.kind == guard.kind;
  };
  if (std::ranges::none_of(guards_, same)) guards_.push_back(guard);
  return true;
}

bool SymbolTable::assume_not_negative(Dim dim) { return add_guard({dim, Guard::Kind::NotNegative}); }

bool SymbolTable::assume_int64(Dim dim) {
  const Bounds range = bounds(dim);
  return (range.low > -0x1p63 && range.high < 0x1p63) || add_guard({dim, Guard::Kind::Int64});
}

bool SymbolTable::assume_zero(Dim dim) {
  int64_t common_factor = 0;
  for (const auto& [monomial, coefficient] : dim.is_known() ? polynomial_of(dim) : Polynomial()) {
    common_factor = std::gcd(common_factor, coefficient == INT64_MIN ? 1 : coefficient);
  }
  if (common_factor > 1) dim = floor_div(dim, common_factor);
  if (!add_guard({dim, Guard::Kind::Zero})) return false;
  if (!dim.is_constant()) eliminate_a_symbol(dim);
  return true;
}

/// Solves `zero == 0` for an input symbol where the solution is plainly a size: `total = past + seq`, and not
/// `past = total - seq`. Where both ways work, the earlier input's symbol stays.
void SymbolTable::eliminate_a_symbol(Dim zero) {
  const Polynomial& terms = *zero.expression()->terms;
  for (auto term = terms.rbegin(); term != terms.rend(); ++term) {
    const auto& [monomial, coefficient] = *term;
    if (monomial.size() != 1 || (coefficient != 1 && coefficient != -1)) continue;
    const int symbol = monomial[0];
    const Dim solution = atom_dim(symbol) - zero * coefficient;
    const auto other_inputs_only = [&](const auto& each) {
      return std::ranges::all_of(each.first, [&](int i) { return i != symbol && atoms_[i].kind == Atom::Kind::Input; });
    };
    if (known_at_most(0, solution) && atoms_[symbol].kind == Atom::Kind::Input &&
        std::ranges::all_of(polynomial_of(solution), other_inputs_only)) {
      atoms_[symbol].replacement = solution;
      resolved_.clear();
      return;
    }
  }
}

bool SymbolTable::guards_hold(std::span<const int64_t> symbols) const {
  return std::ranges::all_of(guards_, [&](const Guard& guard) { return holds(guard, symbols); });
}

std::vector<std::string> SymbolTable::describe_guards(std::optional<std::span<const int64_t>> broken_by) const {
  const auto side = [&](const Guard& guard, bool negative) {
    Polynomial terms;
    for (const auto& [monomial, coefficient] : *guard.dim.expression()->terms) {
      if ((coefficient < 0) == negative) terms[monomial] = negative ? -std::max(coefficient, -INT64_MAX) : coefficient;
    }
    return terms.empty() ? "0" : describe({.terms = &terms});
  };
  std::vector<std::string> lines;
  for (const Guard& guard : guards_) {
    if (guard.kind == Guard::Kind::Int64 || (broken_by && holds(guard, *broken_by))) continue;
    const char* relation = guard.kind == Guard::Kind::Zero ? "==" : "<=";
    lines.push_back(format("{} {} {}", side(guard, true), relation, side(guard, false)));
  }
  return lines;
}

}  // namespace ortolan::impl
