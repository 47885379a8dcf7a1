#include "compute/reduce/softmax.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/check_cancelled.h"
#include "compute/elementwise/float64.h"
#include "compute/reduce/narrow_columns.h"
#include "compute/simd.h"
#include "memory/scratch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/reduce/softmax.cpp"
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

// Each largest element adds exactly 1 to the total. Those are counted apart from the rest, because the logarithm of a
// probability near 1 depends on digits of the rest that adding 1 would round away.

using Floats = hn::Vec<hn::ScalableTag<float>>;

HWY_INLINE Floats one_at_peak(Floats shifted) {
  return hn::IfThenElseZero(hn::Eq(shifted, hn::Zero(kTag)), hn::Set(kTag, 1));
}

void softmax_row(const float* x, int64_t size, float* y) {
  const Floats peak = hn::Set(kTag, largest_of(kTag, x, size, kMinusInfinity));
  const float total = sum_over(kTag, size, [=](auto at) HWY_ATTR {
    const Floats power = exp_nonpositive(hn::Sub(at.load(x), peak));
    at.store(power, y);
    return power;
  });
  const Floats share = hn::Set(kTag, 1 / total);
  for_each_vector(kTag, 0, size, [=](auto at) HWY_ATTR { at.store(hn::Mul(at.load(y), share), y); });
}

void log_softmax_row(const float* x, int64_t size, float* y) {
  const Floats peak = hn::Set(kTag, largest_of(kTag, x, size, kMinusInfinity));
  const auto shifted = [=](auto at) HWY_ATTR { return hn::Sub(at.load(x), peak); };
  size_t peaks = 0;
  const float rest = sum_over(kTag, size, [&](auto at) HWY_ATTR {
    const Floats exponent = at.padded(shifted(at), kMinusInfinity);
    const auto is_peak = hn::Eq(exponent, hn::Zero(kTag));
    peaks += hn::CountTrue(kTag, is_peak);
    return hn::IfThenZeroElse(is_peak, exp_nonpositive(exponent));
  });
  const Floats shift = log1p(hn::Set(kTag, static_cast<float>(peaks) - 1 + rest));
  for_each_vector(kTag, 0, size, [=](auto at) HWY_ATTR { at.store(hn::Sub(shifted(at), shift), y); });
}

void softmax_strip(const float* x, int64_t size, int64_t stride, int64_t columns, SoftmaxForm form, float* y) {
  HWY_ALIGN float largest[kStrip];
  HWY_ALIGN float peaks[kStrip] = {};
  HWY_ALIGN float rest[kStrip] = {};
  HWY_ALIGN float correction[kStrip];
  std::fill_n(largest, kStrip, kMinusInfinity);
  // `at` is a place in a row, and `own` the same place in the arrays above.
  const auto sweep = [=](const auto& body) HWY_ATTR {
    constexpr int64_t kRowsAtOnce = kWorkBetweenChecks / kStrip;
    for (int64_t first = 0; first < size; first += kRowsAtOnce) {
      if (first > 0) check_cancelled();
      for (int64_t row = first * stride; row < std::min(size, first + kRowsAtOnce) * stride; row += stride) {
        for_each_vector(kTag, 0, columns, [&](auto at) HWY_ATTR {
          body(at, x + row, y + row, WholeVector<hn::ScalableTag<float>>{at.offset});
        });
      }
    }
  };
  const bool is_logarithm = form == SoftmaxForm::Logarithms;
  sweep([&](auto at, const float* from, float*, auto own)
            HWY_ATTR { own.store(at_least(own.load(largest), at.load(from)), largest); });
  sweep([&](auto at, const float* from, float* to, auto own) HWY_ATTR {
    const Floats shifted = hn::Sub(at.load(from), own.load(largest));
    const Floats power = exp_nonpositive(shifted);
    at.store(is_logarithm ? shifted : power, to);
    own.store(hn::Add(own.load(peaks), one_at_peak(shifted)), peaks);
    own.store(hn::Add(own.load(rest), hn::Sub(power, one_at_peak(shifted))), rest);
  });
  for_each_vector(kTag, 0, columns, [&](auto at) HWY_ATTR {
    const Floats one = hn::Set(kTag, 1);
    const Floats excess = hn::Add(hn::Sub(at.load(peaks), one), at.load(rest));
    hn::Store(is_logarithm ? log1p(excess) : hn::Div(one, hn::Add(one, excess)), kTag, correction + at.offset);
  });
  sweep([&](auto at, const float*, float* to, auto own) HWY_ATTR {
    const Floats by = own.load(correction);
    at.store(is_logarithm ? hn::Sub(at.load(to), by) : hn::Mul(at.load(to), by), to);
  });
}

}  // namespace

/// Down each of `columns` neighbouring columns of `size` elements that lie `stride` apart.
void softmax_columns(const float* x, int64_t size, int64_t stride, int64_t columns, SoftmaxForm form, float* y) {
  if (stride == 1) return form == SoftmaxForm::Logarithms ? log_softmax_row(x, size, y) : softmax_row(x, size, y);
  for (int64_t first = 0; first < columns; first += kStrip) {
    softmax_strip(x + first, size, stride, std::min(kStrip, columns - first), form, y + first);
  }
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {
namespace {

/// For `count` whole rows.
void softmax_rows(const double* x, int64_t size, int64_t count, SoftmaxForm form, double* y) {
  for (int64_t first = 0; first < count * size; first += size) {
    double peak = x[first];
    for (int64_t i = first; i < first + size; ++i) peak = std::max(peak, x[i]);
    for (int64_t i = first; i < first + size; ++i) y[i] = x[i] - peak;
  }
  const Scratch<double> powers(count * size);
  for_ranges_cancellably(powers.size(), 8,
                         [&](int64_t begin, int64_t end) { exp_of(y + begin, end - begin, &powers[begin]); });
  for (const double* power = powers.begin(); power != powers.end(); power += size, y += size) {
    double peaks = 0;
    double rest = 0;
    for (int64_t i = 0; i < size; ++i) {
      peaks += y[i] == 0 ? 1 : 0;
      rest += y[i] == 0 ? 0 : power[i];
    }
    if (form == SoftmaxForm::Logarithms) {
      const double shift = std::log1p(peaks - 1 + rest);
      for (int64_t i = 0; i < size; ++i) y[i] -= shift;
    } else {
      for (int64_t i = 0; i < size; ++i) y[i] = power[i] / (peaks + rest);
    }
  }
}

void softmax_float64(const Tensor& x, int64_t size, SoftmaxForm form, const Tensor& y, const Threads& threads) {
  const int64_t at_once = ceil_div(1024, size);
  parallel_for(threads, x.size() / size, 16 * size, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row += at_once) {
      softmax_rows(x.data<double>() + row * size, size, std::min(at_once, end - row), form,
                   y.mutable_data<double>() + row * size);
    }
  });
}

/// Whether a vector along the axis, or across it, would be mostly empty.
bool is_too_narrow(int64_t size, int64_t inner) { return inner == 1 ? size < 24 : inner < 8 && size <= 256; }

constexpr int64_t kGatheredColumns = 64;

/// Gathers `count` columns, which may belong to many outer positions, side by side in `buffer`.
void softmax_gathered(const float* x, int64_t size, int64_t inner, int64_t first, int64_t count, SoftmaxForm form,
                      float* buffer, float* y) {
  const auto for_each_element = [=](const auto& visit) {
    int64_t outer = first / inner * size * inner;
    int64_t within = first % inner;
    for (int64_t column = 0; column < count; ++column) {
#pragma GCC unroll 4
      for (int64_t row = 0; row < size; ++row)
        visit(outer + within + (row * inner), buffer[(row * kGatheredColumns) + column]);
      if (++within < inner) continue;
      within = 0;
      outer += size * inner;
    }
  };
  for_each_element([x](int64_t i, float& gathered) { gathered = x[i]; });
  ORTOLAN_SIMD(softmax_columns)(buffer, size, kGatheredColumns, count, form, buffer);
  for_each_element([y](int64_t i, float gathered) { y[i] = gathered; });
}

void softmax_narrow(const float* x, int64_t size, int64_t inner, int64_t columns, SoftmaxForm form, float* y,
                    const Threads& threads) {
  parallel_for(
      threads, ceil_div(columns, kGatheredColumns), 8 * size * kGatheredColumns, [&](int64_t begin, int64_t end) {
        const Scratch<float> buffer(size * kGatheredColumns);
        for (int64_t first = begin * kGatheredColumns; first < end * kGatheredColumns; first += kGatheredColumns) {
          softmax_gathered(x, size, inner, first, std::min(kGatheredColumns, columns - first), form, buffer.data(), y);
        }
      });
}

}  // namespace

void softmax(const Tensor& x, int first_axis, int end_axis, SoftmaxForm form, const Tensor& y, const Threads& threads) {
  if (x.size() == 0) return;
  constexpr int64_t kTaskColumns = 256;
  const int64_t size = element_count(x.shape().slice(first_axis, end_axis));
  const int64_t inner = element_count(x.shape().slice(end_axis));
  const bool is_wide = x.type() == ElementType::Float64;
  if (is_wide ? inner > 1 : has_narrow_columns(size, inner)) {
    const ColumnsAsRows columns(x, size, inner, threads);
    softmax(columns.rows(), 2, 3, form, columns.rows(), threads);
    return columns.write(y, threads);
  }
  if (is_wide) return softmax_float64(x, size, form, y, threads);
  if (is_too_narrow(size, inner)) {
    return softmax_narrow(x.data<float>(), size, inner, x.size() / size, form, y.mutable_data<float>(), threads);
  }
  const int64_t parts = ceil_div(inner, kTaskColumns);
  const int64_t cost = (4 * size * std::min(inner, kTaskColumns)) + 64;
  const auto float_columns = ORTOLAN_SIMD(softmax_columns);
  parallel_for(threads, x.size() / (size * inner) * parts, cost, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t first = task % parts * kTaskColumns;
      const int64_t columns = std::min(kTaskColumns, inner - first);
      const int64_t at = (task / parts * size * inner) + first;
      float_columns(x.data<float>() + at, size, inner, columns, form, y.mutable_data<float>() + at);
    }
  });
}

}  // namespace ortolan::impl::compute
#endif
