#include "compute/fft/pass.h"

#include "compute/simd.h"
#define HWY_TARGET_INCLUDE "compute/fft/pass.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class D>
struct Complex {
  hn::Vec<D> real;
  hn::Vec<D> imaginary;

  HWY_INLINE Complex plus(const Complex& b) const { return {hn::Add(real, b.real), hn::Add(imaginary, b.imaginary)}; }
  HWY_INLINE Complex minus(const Complex& b) const { return {hn::Sub(real, b.real), hn::Sub(imaginary, b.imaginary)}; }
  HWY_INLINE Complex times_i() const { return {hn::Neg(imaginary), real}; }
  HWY_INLINE Complex plus_scaled(const Complex& b, double factor) const {
    const auto f = hn::Set(D(), factor);
    return {hn::MulAdd(b.real, f, real), hn::MulAdd(b.imaginary, f, imaginary)};
  }
  HWY_INLINE Complex times(const double* pair) const {
    const auto c = hn::Set(D(), pair[0]);
    const auto s = hn::Set(D(), pair[1]);
    return {hn::NegMulAdd(imaginary, s, hn::Mul(real, c)), hn::MulAdd(real, s, hn::Mul(imaginary, c))};
  }
};

/// The transform of length `Radix`. Its root of unity k is the pair at `roots + k * root_stride`.
template <int Radix, class D>
HWY_INLINE void butterfly(const Complex<D>* x, const double* roots, int64_t root_stride, Complex<D>* y) {
  if constexpr (Radix == 2) {
    y[0] = x[0].plus(x[1]);
    y[1] = x[0].minus(x[1]);
  } else if constexpr (Radix == 4) {
    const Complex<D> turned = x[1].minus(x[3]).times_i();
    y[0] = x[0].plus(x[2]).plus(x[1].plus(x[3]));
    y[1] = x[0].minus(x[2]).minus(turned);
    y[2] = x[0].plus(x[2]).minus(x[1].plus(x[3]));
    y[3] = x[0].minus(x[2]).plus(turned);
  } else {
    // Outputs j and Radix - j share their cosine terms, and their sine terms but for the sign.
    y[0] = x[0];
#pragma GCC unroll 3
    for (int j = 1; j <= Radix / 2; ++j) {
      y[0] = y[0].plus(x[j].plus(x[Radix - j]));
      Complex<D> cosines = x[0];
      Complex<D> sines{hn::Zero(D()), hn::Zero(D())};
#pragma GCC unroll 3
      for (int k = 1; k <= Radix / 2; ++k) {
        const double* root = roots + j * k % Radix * root_stride;
        cosines = cosines.plus_scaled(x[k].plus(x[Radix - k]), root[0]);
        sines = sines.plus_scaled(x[k].minus(x[Radix - k]), root[1]);
      }
      y[j] = cosines.plus(sines.times_i());
      y[Radix - j] = cosines.minus(sines.times_i());
    }
  }
}

/// Covers positions `first` to `last`-1 of every run, which are a whole number of vectors.
template <int Radix, class D>
HWY_NOINLINE void run_lanes(const FftPass pass, ComplexSignals from, ComplexSignals to, int64_t first, int64_t last) {
  const D d;
  for (int64_t p = 0; p < pass.count; ++p) {
    for (int64_t q = first; q < last; q += static_cast<int64_t>(hn::Lanes(d))) {
      Complex<D> x[Radix];
      Complex<D> y[Radix];
#pragma GCC unroll 7
      for (int k = 0; k < Radix; ++k) {
        const int64_t at = (k * pass.count + p) * pass.run + q;
        x[k] = {hn::LoadU(d, from.real + at), hn::LoadU(d, from.imaginary + at)};
      }
      butterfly<Radix>(x, pass.roots, 2 * pass.count * pass.root_step, y);
#pragma GCC unroll 7
      for (int j = 0; j < Radix; ++j) {
        const Complex<D> result = j == 0 ? y[0] : y[j].times(pass.roots + 2 * p * j * pass.root_step);
        const int64_t at = (p * Radix + j) * pass.run + q;
        hn::StoreU(result.real, d, to.real + at);
        hn::StoreU(result.imaginary, d, to.imaginary + at);
      }
    }
  }
}

template <int Radix>
void run_radix(const FftPass& pass, ComplexSignals from, ComplexSignals to) {
  using Vectors = hn::ScalableTag<double>;
  const int64_t whole = pass.run - pass.run % static_cast<int64_t>(hn::Lanes(Vectors()));
  if (whole > 0) run_lanes<Radix, Vectors>(pass, from, to, 0, whole);
  if (whole < pass.run) run_lanes<Radix, hn::CappedTag<double, 1>>(pass, from, to, whole, pass.run);
}

}  // namespace

void run_fft_pass(const FftPass& pass, ComplexSignals from, ComplexSignals to) {
  switch (pass.radix) {
    case 2: return run_radix<2>(pass, from, to);
    case 3: return run_radix<3>(pass, from, to);
    case 4: return run_radix<4>(pass, from, to);
    case 5: return run_radix<5>(pass, from, to);
    default: return run_radix<7>(pass, from, to);
  }
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void run(const FftPass& pass, ComplexSignals from, ComplexSignals to) { ORTOLAN_SIMD(run_fft_pass)(pass, from, to); }

}  // namespace ortolan::impl::compute
#endif
