// One instruction for four products: AVX-VNNI, AVX-512 VNNI or Arm's dotprod.

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "base/machine.h"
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
#ifdef __x86_64__
  static const bool has_avx_vnni = [] {
    unsigned features = 0;
    unsigned unused = 0;
    return __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) != 0 && (features & 1U << 4) != 0;
  }();
  if (current_target() == Target::Avx512) return __builtin_cpu_supports("avx512vnni");
  return current_target() == Target::Avx2 && has_avx_vnni;
#else
  return has_arm_dot_product();
#endif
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
