#pragma once

#include "base/checked.h"

namespace ortolan::impl::compute {

/// How a row's elements are brought to unit size.
struct Standardization {
  /// Added to the variance.
  float epsilon = 0;
  /// Whether the mean is taken to be 0.
  bool rms = false;
  /// Added to the standard deviation.
  float deviation_epsilon = 0;
};

/// y = (x + residual - mean) / deviation * scale + bias. An output may be the very memory of an input.
template <class T>
struct NormalizedRow {
  int64_t size = 0;
  const T* x = nullptr;
  /// May be null.
  const T* residual = nullptr;
  const T* scale = nullptr;
  /// May be null.
  const T* bias = nullptr;
  /// How many neighbouring elements share one scale and bias. It divides `size`.
  int64_t run = 1;
  T* y = nullptr;
  /// Receives x + residual. May be null.
  T* sum = nullptr;
};

template <class T>
struct Moments {
  T mean;
  T inverse_deviation;
};

// Accurate also where the mean is far larger than the deviation.
Moments<float> normalize(const NormalizedRow<float>& row, const Standardization& how);
Moments<double> normalize(const NormalizedRow<double>& row, const Standardization& how);

}  // namespace ortolan::impl::compute
