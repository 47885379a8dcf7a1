#pragma once

#include "provider/kernel.h"

namespace ortolan::impl::cpu {

/// An operator whose outputs are views of input 0. The runtime takes the view or copies from it, as its plan says.
class ViewKernel : public Kernel {
 public:
  ViewKernel() : Kernel({.strided = InputSet::all(), .moves = {0}, .views = true}) {}

  /// Reached only where `view` gives nothing, which is for a change of shape that strides cannot express.
  void execute(Execution& op) const override;
};

/// A view kernel that keeps the elements in row-major order, so that its shape rule is all there is to it.
class ReshapingKernel : public ViewKernel {
 public:
  std::optional<Tensor> view(const Execution& op, size_t output, const Shape& shape) const final;
};

}  // namespace ortolan::impl::cpu
