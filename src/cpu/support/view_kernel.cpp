#include "cpu/support/view_kernel.h"

#include "compute/copy/copy.h"

namespace ortolan::impl::cpu {

void ViewKernel::execute(Execution& op) const {
  compute::copy(op.input(0), op.output().reshaped(op.input(0).shape()), op.threads());
}

std::optional<Tensor> ReshapingKernel::view(const Execution& op, size_t /*output*/, const Shape& shape) const {
  return op.input(0).try_reshaped(shape);
}

}  // namespace ortolan::impl::cpu
