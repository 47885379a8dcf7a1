#include "compute/reduce/weighted_sum.h"

#include "compute/simd.h"
#define HWY_TARGET_INCLUDE "compute/reduce/weighted_sum.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Doubles = hn::ScalableTag<double>;

HWY_INLINE hn::Vec<Doubles> load_widened(const float* from) {
  return hn::PromoteTo(Doubles(), hn::LoadU(hn::Rebind<float, Doubles>(), from));
}

/// The rows share each load of weights, and hide each other's latency.
template <int Rows>
HWY_INLINE void add_rows(const float* rows, int64_t row_stride, std::span<const float> weights, double* sums) {
  const Doubles d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const int64_t length = std::ssize(weights);
  const int64_t whole = length - length % lanes;
  hn::Vec<Doubles> partial[Rows];
#pragma GCC unroll 4
  for (int row = 0; row < Rows; ++row) partial[row] = hn::Zero(d);
  for (int64_t i = 0; i < whole; i += lanes) {
    const auto weight = load_widened(weights.data() + i);
#pragma GCC unroll 4
    for (int row = 0; row < Rows; ++row) {
      partial[row] = hn::MulAdd(load_widened(rows + row * row_stride + i), weight, partial[row]);
    }
  }
#pragma GCC unroll 4
  for (int row = 0; row < Rows; ++row) {
    double sum = hn::GetLane(hn::SumOfLanes(d, partial[row]));
    for (int64_t i = whole; i < length; ++i) sum += double{rows[row * row_stride + i]} * weights[i];
    sums[row] += sum;
  }
}

}  // namespace

void add_weighted_sums(const float* rows, int64_t row_stride, std::span<const float> weights, std::span<double> sums) {
  int64_t row = 0;
  for (; row + 4 <= std::ssize(sums); row += 4) add_rows<4>(rows + row * row_stride, row_stride, weights, &sums[row]);
  for (; row < std::ssize(sums); ++row) add_rows<1>(rows + row * row_stride, row_stride, weights, &sums[row]);
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void add_weighted_sums(const float* rows, int64_t row_stride, std::span<const float> weights, std::span<double> sums) {
  ORTOLAN_SIMD(add_weighted_sums)(rows, row_stride, weights, sums);
}

}  // namespace ortolan::impl::compute
#endif
