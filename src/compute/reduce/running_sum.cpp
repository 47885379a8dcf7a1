#include "compute/reduce/running_sum.h"

#include "compute/simd.h"
#include "compute/vectorized.h"
#define HWY_TARGET_INCLUDE "compute/reduce/running_sum.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {

// The compiler vectorises this for the target. Two steps at a time halve the traffic to the totals.
template <int Steps>
HWY_INLINE void advance(const float* terms, double* totals, float* sums, int64_t count, int64_t stride) {
  ORTOLAN_INDEPENDENT
  for (int64_t i = 0; i < count; ++i) {
    double total = totals[i];
#pragma GCC unroll 4
    for (int step = 0; step < Steps; ++step)
      sums[step * stride + i] = static_cast<float>(total += terms[step * stride + i]);
    totals[i] = total;
  }
}

void advance_running_sums(const float* terms, double* totals, float* sums, int64_t count, int64_t steps,
                          int64_t stride) {
  int64_t done = 0;
  for (; done + 2 <= steps; done += 2) advance<2>(terms + done * stride, totals, sums + done * stride, count, stride);
  if (done < steps) advance<1>(terms + done * stride, totals, sums + done * stride, count, stride);
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void advance_running_sums(const float* terms, double* totals, float* sums, int64_t count, int64_t steps,
                          int64_t stride) {
  ORTOLAN_SIMD(advance_running_sums)(terms, totals, sums, count, steps, stride);
}

}  // namespace ortolan::impl::compute
#endif
