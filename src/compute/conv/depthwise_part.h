#pragma once

#include <span>

#include "compute/conv/depthwise.h"

namespace ortolan::impl::compute {

/// Enough sums to hide the latency of a multiply-add.
inline constexpr int64_t kPixelsAtOnce = 8;

/// A part of one output row.
struct DepthwisePart {
  const Depthwise& whole;
  WindowAxis along;
  int64_t pixels;
  int64_t channels;
  std::span<const WindowRow> rows;
  /// [rows, table_width] input pixels: wide enough for a multiple of `kPixelsAtOnce`.
  const std::byte* const* table;
  int64_t table_width;
  void* output;
  /// The input that the part below this one will be the first to read.
  const std::byte* upcoming;
};

void convolve_part(const DepthwisePart& part);

}  // namespace ortolan::impl::compute
