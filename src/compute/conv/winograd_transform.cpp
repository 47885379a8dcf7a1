#include "compute/conv/winograd_transform.h"

#include <algorithm>
#include <array>

#include "compute/simd.h"

#define HWY_TARGET_INCLUDE "compute/conv/winograd_transform.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/gemm/tile-inl.h"
#include "compute/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
using Matrix = std::array<std::array<float, kMostWinogradPoints>, kMostWinogradPoints>;

/// The points are 0, then pairs of opposites, which share their even and odd parts, and last of all infinity.
constexpr double point(int index) {
  constexpr std::array kMagnitudes{0.0, 1.0, 2.0, 0.5, 0.75};
  return kMagnitudes[(index + 1) / 2] * (index % 2 == 1 ? 1 : -1);
}

/// Row `i` holds the coefficients of the polynomial that vanishes at every finite point but `i`.
constexpr Matrix input_matrix(int points) {
  Matrix matrix{};
  for (int i = 0; i < points; ++i) {
    std::array<double, kMostWinogradPoints> product{1};
    for (int j = 0; j + 1 < points; ++j) {
      if (j == i) continue;
      for (int k = points - 1; k >= 0; --k) product[k] = (k > 0 ? product[k - 1] : 0) - point(j) * product[k];
    }
    for (int k = 0; k < points; ++k) matrix[i][k] = static_cast<float>(product[k]);
  }
  return matrix;
}

template <int Points>
constexpr Matrix kInputMatrix = input_matrix(Points);

/// Row `i` evaluates a polynomial of `terms` terms at point `i`; if `scaled`, divided by the input's polynomial there.
constexpr Matrix evaluation_matrix(int points, int terms, bool scaled) {
  Matrix matrix{};
  for (int i = 0; i + 1 < points; ++i) {
    double power = 1;
    for (int j = 0; scaled && j + 1 < points; ++j) power /= j == i ? 1 : point(i) - point(j);
    for (int k = 0; k < terms; ++k, power *= point(i)) matrix[i][k] = static_cast<float>(power);
  }
  matrix[points - 1][terms - 1] = 1;
  return matrix;
}

/// A sum of multiples. Its factors are known once the loops around it are unrolled, so 0 and 1 then cost nothing.
class Sum {
 public:
  HWY_INLINE Sum() : total_(hn::Zero(Floats())) {}

  HWY_INLINE void add(float factor, Vector term) {
    if (factor == 0) return;
    if (factor == 1) {
      total_ = empty_ ? term : hn::Add(total_, term);
    } else if (factor == -1 && !empty_) {
      total_ = hn::Sub(total_, term);
    } else {
      const Vector scale = hn::Set(Floats(), factor);
      total_ = empty_ ? hn::Mul(scale, term) : hn::MulAdd(scale, term, total_);
    }
    empty_ = false;
  }
  HWY_INLINE Vector total() const { return total_; }

 private:
  Vector total_;
  bool empty_ = true;
};

/// The terms from `first` on in steps of `step`, times that row of the matrix; the highest first, whose factor is
/// often 1.
template <int Terms>
HWY_INLINE Vector dot(const Matrix& matrix, int row, const Vector* terms, int first, int step) {
  Sum sum;
  ORTOLAN_UNROLL
  for (int k = Terms - 1; k >= 0; --k) {
    if (k % step == first) sum.add(matrix[row][k], terms[k]);
  }
  return sum.total();
}

template <int Points, int Terms, class Put>
HWY_INLINE void evaluate(const Matrix& matrix, const Vector* terms, const Put& put) {
  put(0, dot<Terms>(matrix, 0, terms, 0, 1));
  ORTOLAN_UNROLL
  for (int i = 1; i + 1 < Points; i += 2) {
    const Vector even = dot<Terms>(matrix, i, terms, 0, 2);
    const Vector odd = dot<Terms>(matrix, i, terms, 1, 2);
    put(i, hn::Add(even, odd));
    put(i + 1, hn::Sub(even, odd));
  }
  put(Points - 1, dot<Terms>(matrix, Points - 1, terms, 0, 1));
}

/// Calls `apply(terms, put)` for each vector of a sweep, whose runs are at least one vector long.
template <int Terms, class Apply>
HWY_INLINE void for_each_vector(const Sweep& sweep, const Apply& apply) {
  const float* from[Terms];
  ORTOLAN_UNROLL
  for (int64_t k = 0; k < Terms; ++k)
    from[k] = sweep.rows != nullptr ? sweep.rows[k] : sweep.from + k * sweep.from_stride;
  const int64_t last = sweep.length - kTileLanes;
  const int64_t to_stride = sweep.to_stride;
  for (int64_t repeat = 0; repeat < sweep.repeats; ++repeat) {
    const int64_t from_offset = repeat * sweep.from_step;
    float* const to = sweep.to + repeat * sweep.to_step;
    for (int64_t next = 0; next < last + kTileLanes; next += kTileLanes) {
      const int64_t x = std::min(next, last);
      Vector terms[Terms];
      ORTOLAN_UNROLL
      for (int k = 0; k < Terms; ++k) terms[k] = hn::LoadU(Floats(), from[k] + from_offset + x);
      apply(terms, [=](int64_t i, Vector value) HWY_ATTR { hn::StoreU(value, Floats(), to + i * to_stride + x); });
    }
  }
}

template <int Points>
HWY_FLATTEN void transform_input(const Sweep& sweep) {
  for_each_vector<Points>(sweep, [](const Vector* terms, const auto& put)
                                     HWY_ATTR { evaluate<Points, Points>(kInputMatrix<Points>, terms, put); });
}

template <int Points, int Outputs>
HWY_FLATTEN void transform_output(const Sweep& sweep) {
  static constexpr Matrix kPowers = evaluation_matrix(Points, Outputs, false);
  for_each_vector<Points>(sweep, [](const Vector* products, const auto& put) HWY_ATTR {
    ORTOLAN_UNROLL
    for (int k = 0; k < Outputs; ++k) {
      Sum sum;
      sum.add(kPowers[0][k], products[0]);
      ORTOLAN_UNROLL
      for (int i = 1; i + 1 < Points; i += 2) {
        sum.add(kPowers[i][k],
                k % 2 == 0 ? hn::Add(products[i], products[i + 1]) : hn::Sub(products[i], products[i + 1]));
      }
      sum.add(kPowers[Points - 1][k], products[Points - 1]);
      put(k, sum.total());
    }
  });
}

template <int Points, int Taps>
HWY_FLATTEN void transform_weights(const Sweep& sweep, int64_t row_point) {
  static constexpr Matrix kMatrix = evaluation_matrix(Points, Taps, true);
  const Sweep own = sweep;
  const auto sweep_with = [&](const auto& weight) HWY_ATTR {
    for (int64_t x = 0; x < own.length; x += kTileLanes) {
      Vector taps[Taps];
      ORTOLAN_UNROLL
      for (int64_t k = 0; k < Taps; ++k) taps[k] = weight(own.from + k * own.from_stride + x);
      evaluate<Points, Taps>(kMatrix, taps, [&](int64_t i, Vector value) HWY_ATTR {
        hn::StoreU(value, Floats(), own.to + i * own.to_stride + x);
      });
    }
  };
  if (row_point < 0) return sweep_with([](const float* from) HWY_ATTR { return hn::LoadU(Floats(), from); });
  Vector factors[Taps];
  ORTOLAN_UNROLL
  for (int row = 0; row < Taps; ++row) factors[row] = hn::Set(Floats(), kMatrix[row_point][row]);
  sweep_with([&](const float* from) HWY_ATTR {
    Vector sum = hn::Mul(factors[0], hn::LoadU(Floats(), from));
    ORTOLAN_UNROLL
    for (int64_t row = 1; row < Taps; ++row) {
      sum = hn::MulAdd(factors[row], hn::LoadU(Floats(), from + row * Taps * own.from_stride), sum);
    }
    return sum;
  });
}

template <int Outputs, int Taps, int Points = Outputs + Taps - 1>
constexpr WinogradTransform kTransform{
    Outputs, Taps, Points, transform_input<Points>, transform_output<Points, Outputs>, transform_weights<Points, Taps>};

}  // namespace

std::span<const WinogradTransform> winograd_transforms() {
  static constexpr std::array kAll{kTransform<5, 2>, kTransform<2, 3>, kTransform<4, 3>, kTransform<6, 3>,
                                   kTransform<2, 5>, kTransform<4, 5>, kTransform<2, 7>, kTransform<4, 7>};
  return kAll;
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

std::span<const WinogradTransform> winograd_transforms() { return ORTOLAN_SIMD(winograd_transforms)(); }

}  // namespace ortolan::impl::compute
#endif
