#include "symbolic/polynomial.h"

#include <algorithm>
#include <iterator>

namespace ortolan::impl {
namespace {

bool add_term(Polynomial& sum, const Monomial& monomial, int64_t coefficient, int64_t factor) {
  int64_t& total = sum[monomial];
  if (__builtin_mul_overflow(coefficient, factor, &coefficient) || __builtin_add_overflow(total, coefficient, &total)) {
    return false;
  }
  if (total == 0) sum.erase(monomial);
  return true;
}

using Term = Polynomial::value_type;

std::optional<Term> divide_terms(const Term& a, const Term& b) {
  const auto& [atoms, coefficient] = a;
  const auto& [divisor_atoms, divisor] = b;
  if (divisor <= 0 || coefficient % divisor != 0 || !std::ranges::includes(atoms, divisor_atoms)) return std::nullopt;
  Monomial rest;
  std::ranges::set_difference(atoms, divisor_atoms, std::back_inserter(rest));
  return Term{rest, coefficient / divisor};
}

}  // namespace

Polynomial constant_polynomial(int64_t value) { return value == 0 ? Polynomial() : Polynomial{{Monomial(), value}}; }

std::optional<Polynomial> add_multiple(Polynomial a, const Polynomial& b, int64_t factor) {
  for (const auto& [monomial, coefficient] : b) {
    if (!add_term(a, monomial, coefficient, factor)) return std::nullopt;
  }
  return a;
}

std::optional<Polynomial> multiply(const Polynomial& a, const Polynomial& b) {
  Polynomial product;
  for (const auto& [left, left_coefficient] : a) {
    for (const auto& [right, right_coefficient] : b) {
      Monomial atoms;
      std::ranges::merge(left, right, std::back_inserter(atoms));
      if (!add_term(product, atoms, left_coefficient, right_coefficient)) return std::nullopt;
    }
  }
  return product;
}

std::optional<Polynomial> divide_exactly(const Polynomial& a, const Polynomial& b) {
  if (b.empty()) return std::nullopt;
  Polynomial quotient;
  for (const Term& term : a) {
    const std::optional<Term> part = divide_terms(term, *b.rbegin());
    if (!part) continue;
    if (multiply({*part}, b) == a) return Polynomial{*part};
    quotient.insert(*part);
  }
  return multiply(quotient, b) == a ? std::optional(quotient) : std::nullopt;
}

}  // namespace ortolan::impl
