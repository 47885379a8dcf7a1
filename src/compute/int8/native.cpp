// One instruction for four products: AVX-VNNI, AVX-512 VNNI or Arm's dotprod.

#include "base/cpu.h"
#include "compute/int8/method.h"
#include "compute/simd.h"
#define HWY_TARGET_INCLUDE "compute/int8/native.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/int8/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {

void multiply_natively([[maybe_unused]] const PanelProduct& product) {
#if HWY_TARGET != HWY_SSE4
  dot::multiply_tiles<dot::Native>(product);
#endif
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {
namespace {

bool has_dot_product() {
  if (current_target() == Target::Avx512) return has(Feature::Avx512Vnni);
  return current_target() == Target::Avx2 ? has(Feature::AvxVnni) : has(Feature::ArmDot);
}

}  // namespace

extern const DotMethod kNativeMethod{
    .name = "native",
    .is_available = has_dot_product,
    .multiply = [](const PanelProduct& product) { ORTOLAN_SIMD(multiply_natively)(product); },
    .pace = 2,
    .left_shift = HWY_ARCH_X86 != 0 ? 0 : 128,
};

}  // namespace ortolan::impl::compute
#endif
