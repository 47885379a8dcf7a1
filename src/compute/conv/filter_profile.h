#pragma once

#include <span>
#include <vector>

#include "compute/conv/filter.h"

namespace ortolan::impl::compute {

/// Which shortcuts the values of a convolution's weight allow. As it is made, it allows none.
struct FilterProfile {
  /// Whether padding times any weight is zero, so that it need not be multiplied.
  bool is_finite = false;
  /// For each input channel, its mean share in the squared weights of an output channel. Empty if Winograd's algorithm
  /// would not give the direct one's answer to within rounding.
  std::vector<float> channel_gains;
  /// The same, but 0 for a channel that some output all but ignores. Empty if there is no such channel.
  std::vector<float> common_gains;
};

FilterProfile profile_filter(const Filter& filter, const float* packed);

/// Whether the weights are small whole numbers, but for a power of two. Their sums over a mask or over counts are
/// exact, and models rely on that.
bool gives_exact_sums(std::span<const float> weights);

}  // namespace ortolan::impl::compute
