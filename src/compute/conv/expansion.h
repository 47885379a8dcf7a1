#pragma once

#include "compute/elementwise/program.h"
#include "compute/interval.h"
#include "memory/scratch.h"

namespace ortolan::impl::compute {

/// A pointwise convolution that widens the input of a depthwise one, as in the inverted residual blocks of MobileNet.
struct Expansion {
  int64_t inputs, outputs;
  /// From `pack_filter`.
  const float* weights;
  /// May be null.
  const float* bias;
  /// It has no further operands.
  const Program* program;

  void apply(const float* from, int64_t pixels, float* to, const Threads& threads) const;
};

/// Some columns of the latest rows of an expanded image. Each row is computed when it is first asked for, so that the
/// wide image never leaves the cache.
class ExpandedRows {
 public:
  /// Of an image with rows of `width` pixels, any `count` neighbouring rows can be held at once.
  ExpandedRows(const Expansion& expansion, const float* image, int64_t width, Interval columns, int64_t count);

  /// Rows are numbered through all samples.
  const float* row(int64_t index) const;

 private:
  const Expansion& expansion_;
  const float* image_;
  int64_t width_;
  Interval columns_;
  /// Which row each slot holds.
  Scratch<int64_t> held_;
  Scratch<float> slots_;
};

}  // namespace ortolan::impl::compute
