#pragma once

#include "compute/fft/fft.h"

namespace ortolan::impl::compute {

/// One pass of Stockham's transform, which needs no reordering afterwards. It reads [radix, count, run] and writes
/// [count, radix, run].
struct FftPass {
  /// 2, 3, 4, 5 or 7.
  int radix;
  int64_t count;
  int64_t run;
  /// The roots of unity of order `radix * count * root_step`, as pairs.
  const double* roots;
  int64_t root_step;
};

void run(const FftPass& pass, ComplexSignals from, ComplexSignals to);

}  // namespace ortolan::impl::compute
