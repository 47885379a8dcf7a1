#pragma once

#include "compute/conv/filter_profile.h"
#include "compute/image/window.h"
#include "memory/scratch.h"

namespace ortolan::impl::compute {

/// Finds the tiles that Winograd's algorithm would spoil, among some that lie side by side. Its rounding follows a
/// tile's largest pixel, so a fill value or an outlier would swamp the outputs whose windows exclude it, and a NaN
/// reaches all.
class WinogradScreen {
 public:
  /// For rows of `width` pixels.
  WinogradScreen(int64_t width, const FilterProfile& profile);

  /// Takes in a row of the image, which covers these columns. Padding is exact, and does not count.
  void add_row(const float* pixels, Interval columns) const;

  /// Whether the pixels in `count` columns, `step` apart from `first` on, are finite and of like size.
  bool is_even(int64_t first, int64_t count, int64_t step) const;

 private:
  const FilterProfile* profile_;
  /// For each column, the extremes among its pixels' sums of squares. NaN counts as infinity. The least leaves out the
  /// channels that some output ignores, since they could hide an outlier from it.
  Scratch<float> least_;
  Scratch<float> most_;
};

}  // namespace ortolan::impl::compute
