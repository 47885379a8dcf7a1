#pragma once

#include <memory>
#include <vector>

#include "base/checked.h"

namespace ortolan::impl::compute {

/// A batch of complex signals that lie side by side, so that vectors run across them: element k of signal b is at
/// `k * batch + b` of each part. A signal's bits do not depend on its batch.
struct ComplexSignals {
  double* real;
  double* imaginary;
};

/// The discrete Fourier transform of one length, in O(n log n) for any n > 0: by mixed radices where n has no prime
/// factor above 7, and otherwise by Bluestein's convolution. It runs on the calling thread.
class Fft {
 public:
  explicit Fft(int64_t length);

  int64_t length() const { return length_; }

  void forward(ComplexSignals signals, int64_t batch) const;
  /// Does not divide by the length.
  void inverse(ComplexSignals signals, int64_t batch) const { forward({signals.imaginary, signals.real}, batch); }

 private:
  void convolve(ComplexSignals signals, int64_t batch) const;

  int64_t length_;
  /// The roots of unity, as pairs; for Bluestein's method, the chirp.
  std::vector<double> factors_;
  // For Bluestein's method: a longer transform, and the spectrum of the filter as pairs.
  std::unique_ptr<const Fft> padded_;
  std::vector<double> filter_;
};

/// The transform between `length` real samples and the `length / 2 + 1` bins that decide their spectrum. An even length
/// takes half the work of a complex transform. Samples lie as a part of `ComplexSignals` does.
class RealFft {
 public:
  explicit RealFft(int64_t length);

  void forward(const double* samples, ComplexSignals bins, int64_t batch) const;
  /// Overwrites the bins. Does not divide by the length, and ignores imaginary parts that no real signal gives.
  void inverse(ComplexSignals bins, double* samples, int64_t batch) const;

 private:
  void untangle(ComplexSignals bins, int64_t batch, bool backwards) const;

  int64_t length_;
  Fft complex_;
  /// For an even length, the first quarter of the roots of unity, as pairs.
  std::vector<double> roots_;
};

}  // namespace ortolan::impl::compute
