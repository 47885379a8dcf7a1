#include "compute/fft/fft.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <utility>

#include "base/check_cancelled.h"
#include "compute/fft/pass.h"
#include "memory/buffer.h"
#include "memory/scratch.h"

namespace ortolan::impl::compute {
namespace {

constexpr std::array kRadices{4, 2, 3, 5, 7};

bool is_smooth(int64_t length) {
  for (const int radix : kRadices) {
    while (length % radix == 0) length /= radix;
  }
  return length == 1;
}

/// Appends exp(-2 pi i k / n), for k in 0..n-1, as a pair. Quarter turns are exact.
void append_root(int64_t k, int64_t n, std::vector<double>& pairs) {
  if (k % 4096 == 0) check_cancelled();
  const double angle = std::numbers::pi / 2 * static_cast<double>(4 * k % n) / static_cast<double>(n);
  double real = std::cos(angle);
  double imaginary = -std::sin(angle);
  for (int64_t quarters = 4 * k / n; quarters > 0; --quarters) real = std::exchange(imaginary, -real);
  pairs.push_back(real);
  pairs.push_back(imaginary);
}

/// Room for `size` elements of complex signals.
class ComplexScratch {
 public:
  explicit ComplexScratch(int64_t size) : real_(size), imaginary_(size) {}
  ComplexSignals signals() const { return {real_.data(), imaginary_.data()}; }
  void fill_zero_from(int64_t first) const {
    std::fill(real_.begin() + first, real_.end(), 0.0);
    std::fill(imaginary_.begin() + first, imaginary_.end(), 0.0);
  }

 private:
  Scratch<double> real_;
  Scratch<double> imaginary_;
};

/// Multiplies element k of each signal by pair k.
void multiply(ComplexSignals from, const std::vector<double>& pairs, int64_t batch, ComplexSignals to) {
  for (int64_t k = 0; k < std::ssize(pairs) / 2; ++k) {
    const double c = pairs[2 * k];
    const double s = pairs[2 * k + 1];
    for (int64_t i = k * batch; i < (k + 1) * batch; ++i) {
      const double real = from.real[i];
      const double imaginary = from.imaginary[i];
      to.real[i] = real * c - imaginary * s;
      to.imaginary[i] = real * s + imaginary * c;
    }
  }
}

}  // namespace

Fft::Fft(int64_t length) : length_(length) {
  constexpr int64_t kMostBytesPerElement = 128;
  check_allocation(static_cast<size_t>(checked_multiply(length, kMostBytesPerElement)));
  factors_.reserve(2 * length);
  if (is_smooth(length)) {
    for (int64_t k = 0; k < length; ++k) append_root(k, length, factors_);
    return;
  }

  // As jk = (j^2 + k^2 - (k - j)^2) / 2, the transform is a convolution with the conjugate of exp(-pi i k^2 / n),
  // between two multiplications by that chirp. A convolution may be padded to any convenient size.
  for (int64_t k = 0, square = 0; k < length; square = (square + 2 * k++ + 1) % (2 * length)) {
    append_root(square, 2 * length, factors_);
  }
  int64_t size = round_up(2 * length - 1, 16);
  while (!is_smooth(size)) size += 16;
  padded_ = std::make_unique<const Fft>(size);

  const ComplexScratch storage(size);
  const ComplexSignals filter = storage.signals();
  storage.fill_zero_from(0);
  for (int64_t k = 0; k < length; ++k) {
    filter.real[k] = filter.real[(size - k) % size] = factors_[2 * k] / static_cast<double>(size);
    filter.imaginary[k] = filter.imaginary[(size - k) % size] = -factors_[2 * k + 1] / static_cast<double>(size);
  }
  padded_->forward(filter, 1);
  for (int64_t k = 0; k < size; ++k) filter_.insert(filter_.end(), {filter.real[k], filter.imaginary[k]});
}

void Fft::forward(ComplexSignals signals, int64_t batch) const {
  if (padded_) return convolve(signals, batch);
  const ComplexScratch storage(length_ * batch);
  ComplexSignals from = signals;
  ComplexSignals to = storage.signals();
  int64_t done = 1;
  for (const int radix : kRadices) {
    for (; length_ / done % radix == 0; done *= radix) {
      check_cancelled();
      run(FftPass{radix, length_ / done / radix, done * batch, factors_.data(), done}, from, to);
      std::swap(from, to);
    }
  }
  if (from.real == signals.real) return;
  std::copy_n(from.real, length_ * batch, signals.real);
  std::copy_n(from.imaginary, length_ * batch, signals.imaginary);
}

void Fft::convolve(ComplexSignals signals, int64_t batch) const {
  const ComplexScratch storage(padded_->length() * batch);
  const ComplexSignals padded = storage.signals();
  multiply(signals, factors_, batch, padded);
  storage.fill_zero_from(length_ * batch);
  padded_->forward(padded, batch);
  multiply(padded, filter_, batch, padded);
  padded_->inverse(padded, batch);
  multiply(padded, factors_, batch, signals);
}

RealFft::RealFft(int64_t length) : length_(length), complex_(length % 2 == 0 ? length / 2 : length) {
  for (int64_t k = 0; length % 2 == 0 && k <= length / 4; ++k) append_root(k, length, roots_);
}

void RealFft::forward(const double* samples, ComplexSignals bins, int64_t batch) const {
  const int64_t half = length_ / 2;
  if (length_ % 2 != 0) {
    const ComplexScratch storage(length_ * batch);
    storage.fill_zero_from(0);
    std::copy_n(samples, length_ * batch, storage.signals().real);
    complex_.forward(storage.signals(), batch);
    std::copy_n(storage.signals().real, (half + 1) * batch, bins.real);
    std::copy_n(storage.signals().imaginary, (half + 1) * batch, bins.imaginary);
    std::fill_n(bins.imaginary, batch, 0.0);
    return;
  }
  for (int64_t k = 0; k < half; ++k) {
    for (int64_t b = 0; b < batch; ++b) {
      bins.real[k * batch + b] = samples[2 * k * batch + b];
      bins.imaginary[k * batch + b] = samples[(2 * k + 1) * batch + b];
    }
  }
  complex_.forward(bins, batch);
  for (int64_t b = 0; b < batch; ++b) {
    const double evens = bins.real[b];
    const double odds = std::exchange(bins.imaginary[b], 0);
    bins.real[b] = evens + odds;
    bins.real[half * batch + b] = evens - odds;
    bins.imaginary[half * batch + b] = 0;
  }
  untangle(bins, batch, false);
}

void RealFft::inverse(ComplexSignals bins, double* samples, int64_t batch) const {
  const int64_t half = length_ / 2;
  if (length_ % 2 != 0) {
    // The missing bins are conjugates, so they only double the real part that the others give.
    const Scratch<double> imaginary(length_ * batch);
    for (int64_t i = 0; i < length_ * batch; ++i) {
      const bool is_doubled = i >= batch && i < (half + 1) * batch;
      samples[i] = is_doubled ? 2 * bins.real[i] : 0;
      imaginary[i] = is_doubled ? 2 * bins.imaginary[i] : 0;
    }
    std::copy_n(bins.real, batch, samples);
    complex_.inverse({samples, imaginary.data()}, batch);
    return;
  }
  for (int64_t b = 0; b < batch; ++b) {
    bins.imaginary[b] = bins.real[b] - bins.real[half * batch + b];
    bins.real[b] += bins.real[half * batch + b];
  }
  untangle(bins, batch, true);
  complex_.inverse(bins, batch);
  for (int64_t k = 0; k < half; ++k) {
    for (int64_t b = 0; b < batch; ++b) {
      samples[2 * k * batch + b] = bins.real[k * batch + b];
      samples[(2 * k + 1) * batch + b] = bins.imaginary[k * batch + b];
    }
  }
}

/// Between the spectrum of evens + i * odds and that of the samples, for all bins but the first and the last. Bin k and
/// its mirror image give the spectra of the evens and the odds, which one butterfly then joins.
void RealFft::untangle(ComplexSignals bins, int64_t batch, bool backwards) const {
  const double scale = backwards ? 1 : 0.5;
  for (int64_t k = 1; k <= length_ / 4; ++k) {
    // The root times -i, or the conjugate of that.
    const double c = scale * roots_[2 * k + 1];
    const double s = scale * (backwards ? roots_[2 * k] : -roots_[2 * k]);
    const int64_t mirror = (length_ / 2 - 2 * k) * batch;
    for (int64_t i = k * batch; i < (k + 1) * batch; ++i) {
      const double sum_real = scale * (bins.real[i] + bins.real[i + mirror]);
      const double sum_imaginary = scale * (bins.imaginary[i] - bins.imaginary[i + mirror]);
      const double gap_real = bins.real[i] - bins.real[i + mirror];
      const double gap_imaginary = bins.imaginary[i] + bins.imaginary[i + mirror];
      const double turned_real = gap_real * c - gap_imaginary * s;
      const double turned_imaginary = gap_real * s + gap_imaginary * c;
      bins.real[i] = sum_real + turned_real;
      bins.imaginary[i] = sum_imaginary + turned_imaginary;
      bins.real[i + mirror] = sum_real - turned_real;
      bins.imaginary[i + mirror] = turned_imaginary - sum_imaginary;
    }
  }
}

}  // namespace ortolan::impl::compute
