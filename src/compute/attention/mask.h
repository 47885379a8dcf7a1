#pragma once

#include <limits>

#include "base/checked.h"

// When a masked key may be left out. A mask is only a term of the scores, so that takes a proof: the key's weight is
// zero if its mask lies further below the row's largest than any two scores can differ.
namespace ortolan::impl::compute {

/// Parts a row of a mask into the keys that it seems to hide, and the others.
struct MaskGap {
  /// The largest value among the hidden keys, or NaN if there are none.
  float cutoff = std::numeric_limits<float>::quiet_NaN();
  /// The hidden keys have weight zero if no score is larger than this in magnitude.
  float headroom = std::numeric_limits<float>::infinity();

  bool hides(float bias) const { return bias <= cutoff; }
};

MaskGap find_gap(const float* bias, int64_t count);

/// The largest L2 norm among `count` rows of `size` floats. It is infinite if one holds a NaN, or its square overflows.
float largest_norm(const float* rows, int64_t count, int64_t stride, int64_t size);

}  // namespace ortolan::impl::compute
