#pragma once

#include <span>

#include "compute/image/window.h"
#include "compute/matrix/epilogue.h"

// The micro-kernel of a float32 depthwise convolution.
namespace ortolan::impl::compute {

/// Enough sums to hide the latency of a multiply-add.
inline constexpr int64_t kPixelsAtOnce = 8;

/// An input row under an output row.
struct DepthwiseLine {
  /// Each pixel, or the padding, under a whole number of `kPixelsAtOnce`.
  const float* const* pixels;
  /// [kernel, channels].
  const float* weights;
};

struct DepthwiseRow {
  std::span<const DepthwiseLine> lines;
  float* output;
  /// Input that the next part will be the first to read; or null, if it is in the cache.
  const float* upcoming;
};

/// The same pixels of a few neighbouring output rows, which find each other's input in the L1 cache.
struct DepthwisePart {
  WindowAxis along;
  int64_t pixels;
  int64_t channels;
  std::span<const DepthwiseRow> rows;
  /// Only its bias, which is not null, and its clipping.
  TileOutput finish;
};

void convolve_part(const DepthwisePart& part);

}  // namespace ortolan::impl::compute
