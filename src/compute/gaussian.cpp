#include "compute/gaussian.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "compute/simd.h"
#define HWY_TARGET_INCLUDE "compute/gaussian.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {

void make_gaussian(float* firsts, float* seconds, int64_t count) {
  using D = hn::ScalableTag<float>;
  using V = hn::Vec<D>;
  for (int64_t i = 0; i < count; i += kLanesOf<D>) {
    const int64_t lanes = std::min(kLanesOf<D>, count - i);
    const V radius = hn::Sqrt(splat<V>(-2) * log(load_first(D(), firsts + i, lanes)));
    const V angle = splat<V>(2 * std::numbers::pi_v<float>) * load_first(D(), seconds + i, lanes);
    store_first(radius * cos(angle), D(), firsts + i, lanes);
    store_first(radius * sin(angle), D(), seconds + i, lanes);
  }
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void make_gaussian(float* firsts, float* seconds, int64_t count) {
  ORTOLAN_SIMD(make_gaussian)(firsts, seconds, count);
}

void make_gaussian(double* firsts, double* seconds, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const double radius = std::sqrt(-2 * std::log(firsts[i]));
    const double angle = 2 * std::numbers::pi * seconds[i];
    firsts[i] = radius * std::cos(angle);
    seconds[i] = radius * std::sin(angle);
  }
}

}  // namespace ortolan::impl::compute
#endif
