#include "cpu/vision/resampler.h"
#include "base/check_cancelled.h"

#include <algorithm>
#include <cmath>

namespace ortolan::impl::cpu {

Resampler::Resampler(NodeInfo& node, bool legacy)
    : mode_(legacy && node.text("mode", "") == "bilinear"
                ? Mode::Linear
                : node.choice("mode", {"nearest", "linear", "cubic"}, Mode::Nearest)),
      cubic_a_(node.number("cubic_coeff_a", -0.75F)) {
  if (legacy) return;
  coordinates_ = node.choice("coordinate_transformation_mode",
                             {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                              "tf_half_pixel_for_nn", "tf_crop_and_resize"},
                             Coordinates::HalfPixel);
  rounding_ =
      node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}, Rounding::PreferFloor);
  excludes_outside_ = node.flag("exclude_outside");
  antialiases_ = node.flag("antialias");
}

double Resampler::sharpness(const ResizedAxis& axis) const { return antialiases_ ? std::min(axis.scale(), 1.0) : 1; }

int64_t Resampler::taps(const ResizedAxis& axis) const {
  if (axis.input == axis.output && axis.scale() == 1 && axis.roi_start == 0 && axis.roi_end == 1) return 0;
  if (is_nearest()) return 1;
  return 2 * static_cast<int64_t>(std::ceil((mode_ == Mode::Cubic ? 2 : 1) / sharpness(axis)));
}

double Resampler::source(const ResizedAxis& axis, int64_t position) const {
  const auto x = static_cast<double>(position);
  const auto input = static_cast<double>(axis.input);
  const auto output = static_cast<double>(axis.output);
  const auto unscaled = [&](double place) { return place * axis.denominator / axis.numerator; };
  switch (coordinates_) {
    case Coordinates::HalfPixel: return unscaled(x + 0.5) - 0.5;
    case Coordinates::HalfPixelSymmetric: return (input - unscaled(output)) / 2 + unscaled(x + 0.5) - 0.5;
    case Coordinates::PytorchHalfPixel: return output > 1 ? unscaled(x + 0.5) - 0.5 : 0;
    case Coordinates::AlignCorners: return output > 1 ? x * (input - 1) / (output - 1) : 0;
    case Coordinates::Asymmetric: return unscaled(x);
    case Coordinates::HalfPixelForNearest: return unscaled(x + 0.5);
    case Coordinates::CropAndResize: break;
  }
  const double span = (axis.roi_end - axis.roi_start) * (input - 1);
  return axis.roi_start * (input - 1) + (output > 1 ? x * span / (output - 1) : span / 2);
}

double Resampler::nearest(const ResizedAxis& axis, double place) const {
  // A scale such as 1/3 is stored a little off. At the precision that it has, the place is the one that was meant.
  if (constexpr double kFloatsAreFine = 1 << 16; axis.denominator == 1 && std::abs(place) < kFloatsAreFine) {
    place = static_cast<float>(place);
  }
  switch (rounding_) {
    case Rounding::PreferFloor: return std::ceil(place - 0.5);
    case Rounding::PreferCeil: return std::floor(place + 0.5);
    case Rounding::Floor: return std::floor(place);
    case Rounding::Ceil: return std::ceil(place);
    case Rounding::CeilIfShrinking: break;
  }
  return axis.scale() < 1 ? std::ceil(place) : std::floor(place);
}

void Resampler::weigh(const ResizedAxis& axis, double place, int64_t count, int64_t* places, double* weights) const {
  const int64_t first = static_cast<int64_t>(std::floor(place)) + 1 - count / 2;
  double total = 0;
  for_each_cancellably(count, 16, [&](int64_t tap) {
    const double distance = std::abs(static_cast<double>(first + tap) - place) * sharpness(axis);
    places[tap] = std::clamp<int64_t>(first + tap, 0, axis.input - 1);
    weights[tap] = mode_ == Mode::Cubic ? cubic_weight(distance, cubic_a_) : std::max(1 - distance, 0.0);
    if (excludes_outside_ && places[tap] != first + tap) weights[tap] = 0;
    total += weights[tap];
  });
  // A tap without weight must not bring in its pixel's NaN.
  const int64_t heaviest = places[std::max_element(weights, weights + count) - weights];
  for (int64_t tap = 0; tap < count; ++tap) {
    if (weights[tap] == 0) places[tap] = heaviest;
    if (total != 0) weights[tap] /= total;
  }
}

void Resampler::tabulate(const ResizedAxis& axis, int64_t* places, double* weights) const {
  const int64_t count = taps(axis);
  const auto last = static_cast<double>(axis.input - 1);
  Progress progress;
  for (int64_t position = 0; count > 0 && position < axis.output; ++position, places += count, weights += count) {
    progress.add(16 * count);
    const double place = source(axis, position);
    if (crops() && !(place >= 0 && place <= last)) {
      std::fill_n(places, count, -1);
      std::fill_n(weights, count, 0);
    } else if (is_nearest()) {
      *places = static_cast<int64_t>(std::clamp(nearest(axis, place), 0.0, last));
    } else if (count == 2 && place > 0 && place < last) {
      // The usual case of `weigh`: linear, and inside the input.
      places[0] = static_cast<int64_t>(place);
      weights[1] = place - static_cast<double>(places[0]);
      weights[0] = 1 - weights[1];
      places[1] = places[0] + (weights[1] != 0 ? 1 : 0);
    } else {
      weigh(axis, place, count, places, weights);
    }
  }
}

}  // namespace ortolan::impl::cpu
