#pragma once

#include <array>
#include <initializer_list>
#include <span>

#include "base/function_ref.h"
#include "tensor/tensor.h"

namespace ortolan::impl {

/// Walks several tensors together over one shape, to which each broadcasts, in row-major order.
/// Axes are merged where every operand allows it, so that the innermost runs are as long as they can be.
class StridedLoop {
 public:
  static constexpr int kMaxOperands = 12;
  /// For each operand, the offset in elements of the run's first element.
  using Offsets = std::array<int64_t, kMaxOperands>;

  StridedLoop(const Shape& shape, std::span<const Tensor* const> operands);
  StridedLoop(const Shape& shape, std::initializer_list<const Tensor*> operands)
      : StridedLoop(shape, std::span(operands)) {}

  int64_t size() const { return size_; }
  /// The merged axes, innermost first. There is at least one.
  const Shape& sizes() const { return sizes_; }
  int64_t stride(int operand, int merged_axis = 0) const { return strides_[merged_axis][operand]; }

  /// Calls `body(offsets, count)` for the runs that make up elements `begin` to `end`-1. It cuts very long ones, and
  /// checks for cancellation between them.
  void for_each_run(int64_t begin, int64_t end, FunctionRef<void(const Offsets&, int64_t count)> body) const;

 private:
  int operand_count_;
  int64_t size_;
  Shape sizes_;
  AxisVector<Offsets> strides_;
};

}  // namespace ortolan::impl
