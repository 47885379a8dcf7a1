#include "compute/reduce/running_sum.h"

#include "compute/simd.h"
#define HWY_TARGET_INCLUDE "compute/reduce/running_sum.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {

// Several steps at a time save traffic to the totals.
template <int Steps>
HWY_INLINE void advance(const float* terms, double* totals, float* sums, int64_t count, int64_t stride) {
  int64_t i = 0;
  const auto sweep = [&](auto wide) HWY_ATTR {
    const hn::Rebind<float, decltype(wide)> narrow;
    for (; i + kLanesOf<decltype(wide)> <= count; i += kLanesOf<decltype(wide)>) {
      auto total = hn::LoadU(wide, totals + i);
      ORTOLAN_UNROLL
      for (int step = 0; step < Steps; ++step) {
        total = hn::Add(total, hn::PromoteTo(wide, hn::LoadU(narrow, terms + step * stride + i)));
        hn::StoreU(hn::DemoteTo(narrow, total), narrow, sums + step * stride + i);
      }
      hn::StoreU(total, wide, totals + i);
    }
  };
  sweep(hn::ScalableTag<double>());
  sweep(hn::CappedTag<double, 1>());
}

void advance_running_sums(const float* terms, double* totals, float* sums, int64_t count, int64_t steps,
                          int64_t stride) {
  constexpr int kAtOnce = 4;
  int64_t done = 0;
  for (; done + kAtOnce <= steps; done += kAtOnce)
    advance<kAtOnce>(terms + done * stride, totals, sums + done * stride, count, stride);
  for (; done < steps; ++done) advance<1>(terms + done * stride, totals, sums + done * stride, count, stride);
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
