#include "compute/running_sum.h"

#include "compute/simd.h"
#define HWY_TARGET_INCLUDE "compute/running_sum.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {

// The compiler vectorises this for the target.
void advance_running_sums(const float* __restrict terms, double* __restrict totals, float* __restrict sums,
                          int64_t count) {
  for (int64_t i = 0; i < count; ++i) sums[i] = static_cast<float>(totals[i] += terms[i]);
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void advance_running_sums(const float* terms, double* totals, float* sums, int64_t count) {
  ORTOLAN_SIMD(advance_running_sums)(terms, totals, sums, count);
}

}  // namespace ortolan::impl::compute
#endif
