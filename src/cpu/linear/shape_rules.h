#pragma once

#include "provider/inference.h"

namespace ortolan::impl::cpu {

/// The rule of every matrix product: throws if the axes that inputs `a` and `b` sum over are known to differ.
inline void check_depths(const Inference& op, size_t a, int a_axis, size_t b, int b_axis) {
  const Fact& left = op.input(a);
  const Fact& right = op.input(b);
  if (!known_different(left.dim(a_axis), right.dim(b_axis))) return;
  invalid_argument(
      "cannot multiply '{}' {} by '{}' {}: the axes to sum over have sizes {} and {}, but must be equal. Check the "
      "shapes that are fed to the model.",
      op.input_name(a), left.dims, op.input_name(b), right.dims, left.dim(a_axis), right.dim(b_axis));
}

/// Throws if the input is a scalar.
inline void expect_an_axis(const Inference& op, size_t input) {
  if (op.input(input).rank() > 0) return;
  invalid_argument("'{}' is a scalar, but a matrix product needs at least one axis. Use Mul to scale by a number.",
                   op.input_name(input));
}

/// Throws if the input is known not to broadcast to the product's `dims`.
inline void expect_broadcast_to(const Inference& op, size_t input, const Dims& dims) {
  if (may_broadcast_to(op.input(input).dims, dims)) return;
  invalid_argument(
      "'{}' has shape {}, which does not broadcast to the product's shape {}. Each of its sizes must be 1 "
      "or the product's.",
      op.input_name(input), op.input(input).dims, dims);
}

}  // namespace ortolan::impl::cpu
