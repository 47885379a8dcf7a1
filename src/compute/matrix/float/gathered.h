#pragma once

#include <span>
#include <utility>

#include "compute/matrix/epilogue.h"
#include "compute/tuning.h"

namespace ortolan::impl::compute {

/// Memory that will be read soon.
struct Upcoming {
  const float* data = nullptr;
  int64_t count = 0;
};

/// A matrix product whose left side is never laid out: each of its rows is a few segments that lie anywhere, such as
/// the pixels under a window.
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
  TileOutput output;
  /// Whether the panels are far from the core, so that each should be fetched while the one before it is in use.
  bool cold_panels = false;
  /// Fetched during the product, if the panels are not.
  Upcoming upcoming;
};

/// The floats of weights that stay in the L2 cache while an image streams past.
inline int64_t resident_weights() { return tuning().l2_bytes * 5 / 8 / int64_t{sizeof(float)}; }

/// Fills part of a product's `sources` with pointers that are `step` floats apart.
inline void point_at(const float* first, int64_t step, std::span<const float*> sources) {
  for (const float*& source : sources) source = std::exchange(first, first + step);
}

/// On the calling thread.
void multiply_gathered(const GatheredProduct& product);

/// Up to this many columns would leave most lanes idle.
inline constexpr int64_t kFewColumns = 3;

/// For few columns: the lanes run along the segments, and [columns, depth] `weights` stand in for the panels.
/// Of the output, it adds only the bias.
void multiply_few_columns(const GatheredProduct& product, const float* weights, int64_t depth);

/// The floats in a vector.
int64_t vector_lanes();

}  // namespace ortolan::impl::compute
