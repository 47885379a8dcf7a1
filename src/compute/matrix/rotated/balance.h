#pragma once

#include <vector>

#include "compute/interval.h"

namespace ortolan::impl::compute {

/// Guesses from a matrix's weights alone how to move scale between the two factors of a product, channel by channel, so
/// that rounding them both loses the least.
class ChannelBalance {
 public:
  explicit ChannelBalance(int64_t channels) : squares_(channels), peaks_(channels) {}

  /// Takes in some weights, as contiguous [columns, `channels`].
  void add(const float* weights, int64_t columns, Interval channels);

  /// For each channel, what its activations are to be multiplied by and its weights divided by: above 0, and at most 1.
  std::vector<double> scales() const;

 private:
  std::vector<double> squares_;
  std::vector<float> peaks_;
};

}  // namespace ortolan::impl::compute
