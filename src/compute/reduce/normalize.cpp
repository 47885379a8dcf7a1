#include "compute/reduce/normalize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>

#include "base/check_cancelled.h"
#include "compute/simd.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/reduce/normalize.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/vector_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

/// The mean is `centre + offset`: a first estimate, and what rounding kept from it.
template <class T>
struct Spread {
  T centre;
  T offset;
  T variance;
};

template <class T>
Spread<T> spread_about(T centre, const T* x, int64_t size) {
  using D = hn::ScalableTag<T>;
  struct Sums {
    hn::Vec<D> plain, squared;
  };
  constexpr int64_t kPiece = 4096;
  double plain = 0;
  double squared = 0;
  for (int64_t begin = 0; begin < size; begin += kPiece) {
    const Sums sums = fold_vectors(
        D(), begin, std::min(size, begin + kPiece), Sums{hn::Zero(D()), hn::Zero(D())},
        [=](Sums s, auto at) HWY_ATTR {
          const auto v = at.padded(hn::Sub(at.load(x), hn::Set(D(), centre)), 0);
          return Sums{hn::Add(s.plain, v), hn::MulAdd(v, v, s.squared)};
        },
        [](Sums a, Sums b) HWY_ATTR { return Sums{hn::Add(a.plain, b.plain), hn::Add(a.squared, b.squared)}; });
    plain += sum_of_lanes(sums.plain);
    squared += sum_of_lanes(sums.squared);
  }
  const double share = 1 / static_cast<double>(size);
  const double offset = plain * share;
  return {centre, static_cast<T>(offset), static_cast<T>(std::max((squared * share) - (offset * offset), 0.0))};
}

/// For a row whose sums overflow. As in the spelled-out norm, only a square that overflows makes the variance infinite.
template <class T>
HWY_NOINLINE Spread<T> spread_of_huge(const T* x, int64_t size, bool rms) {
  const auto mean_of = [=](const auto& term) {
    return static_cast<T>(std::transform_reduce(x, x + size, 0.0, std::plus<double>(), term) /
                          static_cast<double>(size));
  };
  const T mean = rms ? 0 : mean_of(std::identity());
  return {mean, 0, mean_of([=](T value) { return (value - mean) * (value - mean); })};
}

/// The sum of the elements of x + residual, or of their squares. With a residual, `sum` receives those elements.
template <bool kSquares, class T>
T first_pass(const T* x, const T* residual, int64_t size, T* sum) {
  const hn::ScalableTag<T> d;
  const auto term = [](auto v) HWY_ATTR { return kSquares ? hn::Mul(v, v) : v; };
  if (residual == nullptr) return sum_over(d, size, [=](auto at) HWY_ATTR { return term(at.load(x)); });
  return sum_over(d, size, [=](auto at) HWY_ATTR {
    const auto v = hn::Add(at.load(x), at.load(residual));
    at.store(v, sum);
    return term(v);
  });
}

template <class T>
HWY_INLINE void write_row(const NormalizedRow<T>& row, const T* x, const Spread<T>& spread, T inverse_deviation) {
  const hn::ScalableTag<T> d;
  const auto centre = hn::Set(d, spread.centre);
  const auto offset = hn::Set(d, spread.offset);
  const auto factor = hn::Set(d, inverse_deviation);
  const auto standard = [=](auto at) HWY_ATTR { return hn::Mul(hn::Sub(hn::Sub(at.load(x), centre), offset), factor); };
  const T* const scale = row.scale;
  const T* const bias = row.bias;
  T* const y = row.y;
  if (row.run > 1) {
    for (int64_t i = 0; i * row.run < row.size; ++i) {
      const auto slope = hn::Set(d, scale[i]);
      const auto shift = hn::Set(d, bias != nullptr ? bias[i] : T{-0.0});
      for_each_vector(d, i * row.run, (i + 1) * row.run,
                      [=](auto at) HWY_ATTR { at.store(hn::MulAdd(standard(at), slope, shift), y); });
    }
  } else if (bias != nullptr) {
    for_each_vector(d, 0, row.size,
                    [=](auto at) HWY_ATTR { at.store(hn::MulAdd(standard(at), at.load(scale), at.load(bias)), y); });
  } else {
    for_each_vector(d, 0, row.size, [=](auto at) HWY_ATTR { at.store(hn::Mul(standard(at), at.load(scale)), y); });
  }
}

/// In pieces, between which the call can be cancelled.
template <class T>
HWY_NOINLINE void write_long_row(const NormalizedRow<T>& row, const T* x, const Spread<T>& spread,
                                 T inverse_deviation) {
  for (int64_t first = 0; first < row.size;) {
    check_cancelled();
    // A piece is whole runs, or a part of one.
    const int64_t size = row.run <= kWorkBetweenChecks
                             ? std::min(kWorkBetweenChecks / row.run * row.run, row.size - first)
                             : std::min(kWorkBetweenChecks, row.run - first % row.run);
    const NormalizedRow<T> piece{.size = size,
                                 .scale = row.scale + first / row.run,
                                 .bias = row.bias != nullptr ? row.bias + first / row.run : nullptr,
                                 .run = std::min(row.run, size),
                                 .y = row.y + first};
    write_row(piece, x + first, spread, inverse_deviation);
    first += size;
  }
}

}  // namespace

template <class T>
Moments<T> normalize(const NormalizedRow<T>& row, const Standardization& how) {
  T* const sum = row.sum != nullptr ? row.sum : row.y;
  const T* const x = row.residual != nullptr ? sum : row.x;
  const auto size = static_cast<T>(row.size);
  Spread<T> spread = how.rms ? Spread<T>{0, 0, first_pass<true>(row.x, row.residual, row.size, sum) / size}
                             : spread_about(first_pass<false>(row.x, row.residual, row.size, sum) / size, x, row.size);
  if (HWY_UNLIKELY(!std::isfinite(spread.variance))) spread = spread_of_huge(x, row.size, how.rms);
  const T inverse_deviation = 1 / (std::sqrt(spread.variance + how.epsilon) + how.deviation_epsilon);
  row.size > kWorkBetweenChecks ? write_long_row(row, x, spread, inverse_deviation)
                                : write_row(row, x, spread, inverse_deviation);
  return {spread.centre + spread.offset, inverse_deviation};
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {
namespace {

/// In float64, which needs no care for rounding. As in the spelled-out norm, a square may overflow.
template <int64_t Size>
[[gnu::flatten]] Moments<float> normalize_short(const NormalizedRow<float>& row, const Standardization& how) {
  // Unrolled, the row stays in registers, and the next one's work overlaps the wait for this one's root.
  const auto for_each = [](const auto& visit) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < Size; ++i) visit(i);
  };
  float x[Size];
  for_each([&](int64_t i) { x[i] = row.x[i]; });
  if (row.residual != nullptr) {
    for_each([&](int64_t i) { x[i] += row.residual[i]; });
    if (row.sum != nullptr) for_each([&](int64_t i) { row.sum[i] = x[i]; });
  }
  const double share = 1 / static_cast<double>(Size);
  double mean = 0;
  if (!how.rms) {
    for_each([&](int64_t i) { mean += x[i]; });
    mean *= share;
    for_each([&](int64_t i) { x[i] = static_cast<float>(x[i] - mean); });
  }
  double squares = 0;
  for_each([&](int64_t i) { squares += x[i] * x[i]; });
  const float factor = 1 / (std::sqrt(static_cast<float>(squares * share) + how.epsilon) + how.deviation_epsilon);
  const auto write = [&](const auto& parameter_of) {
    for_each([&](int64_t i) { x[i] = x[i] * factor * row.scale[parameter_of(i)]; });
    if (row.bias != nullptr) for_each([&](int64_t i) { x[i] += row.bias[parameter_of(i)]; });
    for_each([&](int64_t i) { row.y[i] = x[i]; });
  };
  if (row.run == 1) {
    write(std::identity());
  } else if (row.run == Size) {
    write([](int64_t) { return 0; });
  } else {
    write([&](int64_t i) { return i / row.run; });
  }
  return {static_cast<float>(mean), factor};
}

}  // namespace

Moments<float> normalize(const NormalizedRow<float>& row, const Standardization& how) {
  // A row that fills no vector is faster without.
  static constexpr std::array kShort{normalize_short<1>, normalize_short<2>, normalize_short<3>, normalize_short<4>,
                                     normalize_short<5>, normalize_short<6>, normalize_short<7>};
  const bool is_short = row.size > 0 && row.size <= std::ssize(kShort);
  return is_short ? kShort[row.size - 1](row, how) : ORTOLAN_SIMD(normalize<float>)(row, how);
}

Moments<double> normalize(const NormalizedRow<double>& row, const Standardization& how) {
  return ORTOLAN_SIMD(normalize<double>)(row, how);
}

}  // namespace ortolan::impl::compute
#endif
