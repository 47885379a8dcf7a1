#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/checked.h"

namespace ortolan::impl {

/// A product of atoms, by their numbers in rising order. The empty product is 1.
using Monomial = std::vector<int>;

/// The coefficient of each monomial; none is 0. Equal polynomials therefore compare equal.
using Polynomial = std::map<Monomial, int64_t>;

Polynomial constant_polynomial(int64_t value);

// These give nothing where a coefficient would overflow.
/// `a + factor * b`
std::optional<Polynomial> add_multiple(Polynomial a, const Polynomial& b, int64_t factor);
std::optional<Polynomial> multiply(const Polynomial& a, const Polynomial& b);

/// `a / b`, if `b` is a single term that divides every term of `a`, or `a` is a single term times `b`.
std::optional<Polynomial> divide_exactly(const Polynomial& a, const Polynomial& b);

}  // namespace ortolan::impl
