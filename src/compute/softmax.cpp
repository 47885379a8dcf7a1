#include "compute/softmax.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "compute/simd.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/softmax.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/vector_loop-inl.h"
#include "compute/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<float> kTag;
constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();
/// Columns that go down the axis together: whole cache lines, yet few enough to stay in the cache between passes.
constexpr int64_t kStrip = 64;

void softmax_row(const float* x, int64_t size, SoftmaxForm form, float* y) {
  const auto peak = hn::Set(kTag, largest_of(kTag, x, size, kMinusInfinity));
  const float total = sum_over(kTag, size, [=](auto at) HWY_ATTR {
    const auto power = exp_nonpositive(hn::Sub(at.load(x), peak));
    if (form == SoftmaxForm::Probabilities) at.store(power, y);
    return power;
  });
  if (form == SoftmaxForm::Probabilities) {
    const auto share = hn::Set(kTag, 1 / total);
    for_each_vector(kTag, 0, size, [=](auto at) HWY_ATTR { at.store(hn::Mul(at.load(y), share), y); });
  } else {
    const auto shift = hn::Set(kTag, std::log(total));
    for_each_vector(kTag, 0, size, [=](auto at) HWY_ATTR { at.store(hn::Sub(hn::Sub(at.load(x), peak), shift), y); });
  }
}

void softmax_strip(const float* x, int64_t size, int64_t stride, int64_t columns, SoftmaxForm form, float* y) {
  HWY_ALIGN float peaks[kStrip];
  HWY_ALIGN float totals[kStrip] = {};
  std::fill_n(peaks, kStrip, kMinusInfinity);
  const auto sweep = [=](const auto& body) HWY_ATTR {
    for (int64_t row = 0; row < size * stride; row += stride) {
      for_each_vector(kTag, 0, columns, [&](auto at) HWY_ATTR {
        body(at, x + row, y + row, WholeVector<hn::ScalableTag<float>>{at.offset});
      });
    }
  };
  sweep([&](auto at, const float* from, float*, auto own)
            HWY_ATTR { own.store(at_least(own.load(peaks), at.load(from)), peaks); });
  sweep([&](auto at, const float* from, float* to, auto own) HWY_ATTR {
    const auto shifted = hn::Sub(at.load(from), own.load(peaks));
    const auto power = exp_nonpositive(shifted);
    at.store(form == SoftmaxForm::Probabilities ? power : shifted, to);
    own.store(hn::Add(own.load(totals), power), totals);
  });
  for_each_vector(kTag, 0, round_up(columns, kLanesOf<hn::ScalableTag<float>>), [&](auto at) HWY_ATTR {
    const auto total = at.load(totals);
    at.store(form == SoftmaxForm::Probabilities ? hn::Div(hn::Set(kTag, 1), total) : log(total), totals);
  });
  sweep([&](auto at, const float*, float* to, auto own) HWY_ATTR {
    const auto v = at.load(to);
    at.store(form == SoftmaxForm::Probabilities ? hn::Mul(v, own.load(totals)) : hn::Sub(v, own.load(totals)), to);
  });
}

}  // namespace

/// Down each of `columns` neighbouring columns of `size` elements that lie `stride` apart.
void softmax_columns(const float* x, int64_t size, int64_t stride, int64_t columns, SoftmaxForm form, float* y) {
  if (stride == 1) return softmax_row(x, size, form, y);
  for (int64_t first = 0; first < columns; first += kStrip) {
    softmax_strip(x + first, size, stride, std::min(kStrip, columns - first), form, y + first);
  }
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {
namespace {

void softmax_columns(const double* x, int64_t size, int64_t stride, int64_t columns, SoftmaxForm form, double* y) {
  const int64_t end = size * stride;
  for (int64_t column = 0; column < columns; ++column) {
    double peak = x[column];
    for (int64_t i = column; i < end; i += stride) peak = std::max(peak, x[i]);
    double total = 0;
    for (int64_t i = column; i < end; i += stride) {
      const double power = std::exp(x[i] - peak);
      y[i] = form == SoftmaxForm::Probabilities ? power : x[i] - peak;
      total += power;
    }
    const double shift = std::log(total);
    for (int64_t i = column; i < end; i += stride)
      y[i] = form == SoftmaxForm::Probabilities ? y[i] / total : y[i] - shift;
  }
}

}  // namespace

void softmax(const Tensor& x, int first_axis, int end_axis, SoftmaxForm form, const Tensor& y, const Threads& threads) {
  if (x.size() == 0) return;
  constexpr int64_t kTaskColumns = 256;
  const int64_t size = element_count(x.shape().slice(first_axis, end_axis));
  const int64_t inner = element_count(x.shape().slice(end_axis));
  const int64_t parts = ceil_div(inner, kTaskColumns);
  const int64_t cost = (4 * size * std::min(inner, kTaskColumns)) + 64;
  const auto float_columns = ORTOLAN_SIMD(softmax_columns);
  parallel_for(threads, x.size() / (size * inner) * parts, cost, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t first = task % parts * kTaskColumns;
      const int64_t columns = std::min(kTaskColumns, inner - first);
      const int64_t at = (task / parts * size * inner) + first;
      if (x.type() == ElementType::Float32) {
        float_columns(x.data<float>() + at, size, inner, columns, form, y.mutable_data<float>() + at);
      } else {
        softmax_columns(x.data<double>() + at, size, inner, columns, form, y.mutable_data<double>() + at);
      }
    }
  });
}

}  // namespace ortolan::impl::compute
#endif
