// The one list of matrix kernels, which dispatch, the tests and the benchmarks all read.

#include "base/once.h"
#include "compute/matrix/kernel.h"

/// One line of the list: declares and calls `add_<name>_kernels(kernels)`, which a source file defines.
#define ORTOLAN_KERNELS(name)                \
  void add_##name##_kernels(MatrixKernels&); \
  add_##name##_kernels(kernels)

namespace ortolan::impl::compute {

MatrixKernels list_kernels() {
  MatrixKernels kernels;
  ORTOLAN_KERNELS(dense);
  ORTOLAN_KERNELS(indirect);
  ORTOLAN_KERNELS(amx);
  ORTOLAN_KERNELS(i8mm);
  ORTOLAN_KERNELS(rotated);
  ORTOLAN_KERNELS(dot_product);
  ORTOLAN_KERNELS(acc16);
  ORTOLAN_KERNELS(widening);
  ORTOLAN_KERNELS(rounding);
  ORTOLAN_KERNELS(dequantizing);
  return kernels;
}

const MatrixKernels& matrix_kernels() {
  return once([] { return list_kernels(); });
}

const MatrixKernel& fastest_kernel(const Rows& rows, const Matrix& matrix) {
  return *std::ranges::find_if(matrix_kernels(), [&](const MatrixKernel& kernel) {
    return kernel.takes(rows, matrix) && kernel.is_available();
  });
}

}  // namespace ortolan::impl::compute
