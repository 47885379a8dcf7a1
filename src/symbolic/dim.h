#pragma once

#include <optional>
#include <span>
#include <string>

#include "tensor/shape.h"

namespace ortolan::impl {

struct Expression;

/// A size, or an element of a small integer tensor: a constant, an expression such as `past + seq`, or unknown.
/// While a graph runs, every `Dim` is a constant and arithmetic is checked integer arithmetic, so one shape rule serves
/// both times. There is no `==`, because "not known to be equal" and "known to differ" are different questions.
class Dim {
 public:
  constexpr Dim(int64_t value = 0) : value_(value) {}
  explicit Dim(const Expression* expression) : expression_(expression) {}
  /// Arithmetic on an unknown gives an unknown.
  static Dim unknown();

  bool is_constant() const { return expression_ == nullptr; }
  bool is_known() const;
  /// Whether the sizes of the model's inputs decide the value.
  bool follows_from_inputs() const;
  bool is(int64_t value) const { return is_constant() && value_ == value; }

  /// Of a constant.
  int64_t value() const { return value_; }
  const Expression* expression() const { return expression_; }
  /// Of a dimension that follows from the inputs, given the size of each dynamic input axis.
  int64_t evaluate(std::span<const int64_t> symbols) const;

 private:
  int64_t value_ = 0;
  const Expression* expression_ = nullptr;
};

namespace detail {

enum class DimOperation : uint8_t { Add, Subtract, Multiply, FloorDivide, Min, Max };
Dim combine(DimOperation operation, Dim a, Dim b);
bool prove_equal(Dim a, Dim b);
bool prove_at_most(Dim a, Dim b, int64_t margin);

inline bool both_constant(Dim a, Dim b) { return a.is_constant() && b.is_constant(); }

}  // namespace detail

inline Dim operator+(Dim a, Dim b) {
  return detail::both_constant(a, b) ? checked_add(a.value(), b.value()) : combine(detail::DimOperation::Add, a, b);
}
inline Dim operator*(Dim a, Dim b) {
  return detail::both_constant(a, b) ? checked_multiply(a.value(), b.value())
                                     : combine(detail::DimOperation::Multiply, a, b);
}
Dim operator-(Dim a, Dim b);
/// For a divisor that is not negative. Throws if it is the constant 0.
Dim floor_div(Dim a, Dim b);
Dim ceil_div(Dim a, Dim b);
Dim min(Dim a, Dim b);
Dim max(Dim a, Dim b);

// What holds whatever the inputs are. A shape rule fails only on what is known to be wrong.
inline bool known_equal(Dim a, Dim b) {
  return detail::both_constant(a, b) ? a.value() == b.value() : detail::prove_equal(a, b);
}
inline bool known_at_most(Dim a, Dim b) {
  return detail::both_constant(a, b) ? a.value() <= b.value() : detail::prove_at_most(a, b, 0);
}
inline bool known_less(Dim a, Dim b) {
  return detail::both_constant(a, b) ? a.value() < b.value() : detail::prove_at_most(a, b, 1);
}
inline bool known_different(Dim a, Dim b) { return known_less(a, b) || known_less(b, a); }

// True if the relation is known, or else has now become a guard of the plan that is being compiled. Ask only for what
// nearly every call satisfies: a call that breaks a guard makes the session compile another plan.
bool assume_equal(Dim a, Dim b);
bool assume_at_most(Dim a, Dim b);

/// For two sizes that must be equal: the better known of them, or nothing if they are known to differ.
std::optional<Dim> unify(Dim a, Dim b);

/// The size that NumPy's broadcasting gives, or nothing if the two are known to clash.
std::optional<Dim> broadcast(Dim a, Dim b);

std::string to_string(Dim dim);

using Dims = AxisVector<Dim>;

std::string to_string(const Dims& dims);
Dim product(const Dims& dims);
bool known_equal(const Dims& a, const Dims& b);
/// The sizes, if all are constants.
std::optional<Shape> constant_shape(const Dims& dims);
/// NumPy's broadcasting. Throws an error that shows both shapes if they are known to clash.
Dims broadcast(const Dims& a, const Dims& b);
/// Whether `from` might broadcast to `to` without changing it.
bool may_broadcast_to(const Dims& from, const Dims& to);

}  // namespace ortolan::impl
