// One instruction for four products: AVX-VNNI, AVX-512 VNNI or Arm's dotprod.

#include "base/cpu.h"
#include "compute/matrix/int8/dot.h"
#include "compute/matrix/kernel.h"
#include "compute/simd.h"
#define HWY_TARGET_INCLUDE "compute/matrix/int8/dot_product.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/matrix/int8/tiles-inl.h"
#include "compute/matrix/requantize-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {

/// Beside the products of the next tile, this costs less than a pass over the sums would.
template <bool HasResidual>
struct RequantizedTiles {
  HWY_INLINE explicit RequantizedTiles(const PanelProduct& product) : to(*product.output.epilogue) {}

  template <int Rows>
  HWY_INLINE void store(dot::SumTile<Rows>& tile, const PanelProduct& product, int64_t row) const {
    to.store(tile.sums, product.output.row + row, product.output.column, product.output.columns);
  }

  Requantizer<HasResidual> to;
};

void multiply_natively([[maybe_unused]] const PanelProduct& product) {
#if HWY_TARGET != HWY_SSE4
  const Epilogue* const epilogue = product.output.epilogue;
  if (epilogue == nullptr) return dot::multiply_tiles<dot::Native>(product);
  if (epilogue->residual) return dot::multiply_tiles<dot::Native, RequantizedTiles<true>>(product);
  dot::multiply_tiles<dot::Native, RequantizedTiles<false>>(product);
#endif
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

bool has_dot_product() {
  if (current_target() == Target::Avx512) return has(Feature::Avx512Vnni);
  return current_target() == Target::Avx2 ? has(Feature::AvxVnni) : has(Feature::ArmDot);
}

void multiply_natively(const PanelProduct& product) { ORTOLAN_SIMD(multiply_natively)(product); }

void add_dot_product_kernels(MatrixKernels& kernels) {
  kernels.push_back({"int8_dot_product",
                     Int8Kernel{.multiply_panel = multiply_natively,
                                .row_shift = HWY_ARCH_X86 != 0 ? 0 : 128,
                                .requantizes = true,
                                .pace = 2},
                     has_dot_product});
}

}  // namespace ortolan::impl::compute
#endif
