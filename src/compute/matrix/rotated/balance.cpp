// The error is least if a channel's scale is the square root of its weights' norm over its activations' size. Those
// sizes are unknown, and are taken to be equal, but for two things that the weights tell.

#include "compute/matrix/rotated/balance.h"

#include <cmath>

namespace ortolan::impl::compute {
namespace {

/// A norm this many times above or below the usual one makes up for activations of another scale, as raw features have.
/// Beyond it the scale follows the whole norm, and a channel counts by what it contributes to the result.
constexpr double kOrdinaryNorms = 4;
/// The few huge activations of a language model meet channels in which one weight towers above the others. A peak this
/// many times as sharp as usual stands for activations that are larger in proportion, up to the second factor.
constexpr double kOrdinaryPeaks = 2;
constexpr double kMostTrustInPeaks = 6;
/// A smaller scale would make small activations vanish.
constexpr double kLeastScale = 0x1p-40;

/// Each over the median of those that are positive and finite. One that is not finite says nothing, and gives 1.
std::vector<double> over_median(std::vector<double> numbers) {
  std::vector<double> sound;
  std::ranges::copy_if(numbers, std::back_inserter(sound), [](double each) { return each > 0 && std::isfinite(each); });
  std::ranges::nth_element(sound, sound.begin() + std::ssize(sound) / 2);
  for (double& each : numbers) each = std::isfinite(each) && !sound.empty() ? each / sound[sound.size() / 2] : 1;
  return numbers;
}

}  // namespace

void ChannelBalance::add(const float* weights, int64_t columns, Interval channels) {
  double* __restrict const squares = &squares_[channels.begin];
  float* __restrict const peaks = &peaks_[channels.begin];
  const int64_t count = channels.size();
  for (int64_t column = 0; column < columns; ++column, weights += count) {
    for (int64_t i = 0; i < count; ++i) {
      squares[i] += double{weights[i]} * weights[i];
      peaks[i] = peaks[i] > std::abs(weights[i]) ? peaks[i] : std::abs(weights[i]);
    }
  }
}

std::vector<double> ChannelBalance::scales() const {
  std::vector<double> scales(squares_.size());
  std::vector<double> peaks(squares_.size());
  for (size_t k = 0; k < scales.size(); ++k) {
    scales[k] = std::sqrt(squares_[k]);
    peaks[k] = peaks_[k] / scales[k];
  }
  scales = over_median(std::move(scales));
  peaks = over_median(std::move(peaks));
  for (size_t k = 0; k < scales.size(); ++k) {
    scales[k] /= std::sqrt(std::clamp(scales[k], 1 / kOrdinaryNorms, kOrdinaryNorms)) *
                 std::clamp(peaks[k] / kOrdinaryPeaks, 1.0, kMostTrustInPeaks);
  }
  const double largest = std::ranges::max(scales);
  for (double& each : scales) each = std::max(each / largest, kLeastScale);
  return scales;
}

}  // namespace ortolan::impl::compute
