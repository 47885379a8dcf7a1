#pragma once

#include "provider/inference.h"

namespace ortolan::impl::cpu {

/// The sizes before those of the matrices.
template <class T>
AxisVector<T> leading(const AxisVector<T>& sizes) {
  return sizes.slice(0, std::max(sizes.size() - 2, 0));
}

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

/// Throws unless input 0 may be a stack of square matrices, which alone have `what`.
inline void expect_square_matrices(const Inference& op, const char* what) {
  const Fact& x = op.input(0);
  if (x.rank() >= 2 && !known_different(x.dim(-2), x.dim(-1))) return;
  invalid_argument("'{}' has shape {}, but only square matrices have {}. Give it the shape [..., M, M].",
                   op.input_name(0), x.dims, what);
}

/// The shape of NumPy's matmul of input 0 and input `b`.
inline Dims matmul_dims(const Inference& op, size_t b) {
  const Fact& left = op.input(0);
  const Fact& right = op.input(b);
  expect_an_axis(op, 0);
  expect_an_axis(op, b);
  check_depths(op, 0, -1, b, right.rank() == 1 ? -1 : -2);
  Dims dims = broadcast(leading(left.dims), leading(right.dims));
  if (left.rank() > 1) dims.push_back(left.dim(-2));
  if (right.rank() > 1) dims.push_back(right.dim(-1));
  return dims;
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
