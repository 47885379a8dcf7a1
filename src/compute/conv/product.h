#pragma once

#include <span>
#include <utility>

#include "base/checked.h"

namespace ortolan::impl::compute {

/// Memory that will be read soon.
struct Upcoming {
  const float* data = nullptr;
  int64_t count = 0;
};

/// The commonest epilogues, which cost next to nothing while the sums are still in registers.
struct QuickEpilogue {
  /// Laid out as the result is, or null. Not for a product that accumulates.
  const float* addend = nullptr;
  /// Whether the result is then clipped to low..high.
  bool clips = false;
  float low = 0;
  float high = 0;
};

/// A matrix product whose left side is never laid out: each of its rows is a few segments that lie anywhere, such as
/// the pixels under a window. Each result is one chain of multiply-adds, to which the bias is added last.
struct GatheredProduct {
  int64_t rows;
  int64_t columns;
  /// For each segment, the row of the panels that its first element meets.
  std::span<const int64_t> segment_starts;
  int64_t segment_length;
  /// [segments, rows]. Each segment begins `source_offset` floats past its pointer.
  const float* const* sources;
  int64_t source_offset = 0;
  /// The source that stands for padding, or null. A tile passes over a segment in which all its rows have it.
  const float* zeros = nullptr;
  /// The right side, in panels of `kPanelColumns` that are `panel_size` floats apart.
  const float* panels;
  int64_t panel_size;
  /// One for each column, or null.
  const float* bias = nullptr;
  float* result;
  int64_t result_stride;
  /// Whether the sums go on from what `result` holds.
  bool accumulates = false;
  /// Whether the panels are far from the core, so that each should be fetched while the one before it is in use.
  bool cold_panels = false;
  /// Fetched during the product, if the panels are not.
  Upcoming upcoming;
  QuickEpilogue epilogue;
};

/// Fills part of a product's `sources` with pointers that are `step` floats apart.
inline void point_at(const float* first, int64_t step, std::span<const float*> sources) {
  for (const float*& source : sources) source = std::exchange(first, first + step);
}

/// On the calling thread.
void multiply(const GatheredProduct& product);

/// Up to this many columns would leave most lanes idle.
inline constexpr int64_t kFewColumns = 3;

/// For few columns: the lanes run along the segments, and [columns, depth] `weights` stand in for the panels.
/// It neither accumulates nor runs the epilogue.
void multiply_few_columns(const GatheredProduct& product, const float* weights, int64_t depth);

/// The floats in a vector.
int64_t vector_lanes();

/// The columns that `multiply` takes at once, in whole panels.
int64_t strip_columns();

}  // namespace ortolan::impl::compute
