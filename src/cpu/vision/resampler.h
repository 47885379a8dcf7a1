#pragma once

#include <cmath>

#include "base/checked.h"
#include "provider/node_info.h"

namespace ortolan::impl::cpu {

/// Keys' cubic convolution kernel at a distance from its centre.
inline double cubic_weight(double distance, double a) {
  const double x = std::abs(distance);
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? ((x - 5) * x + 8) * x * a - 4 * a : 0;
}

/// What is asked of one axis.
struct ResizedAxis {
  int64_t input;
  int64_t output;
  /// The scale is `numerator / denominator`. It is kept as a fraction so that ties between two pixels stay exact.
  double numerator = 1;
  double denominator = 1;
  double roi_start = 0;
  double roi_end = 1;

  double scale() const { return numerator / denominator; }
};

/// The attributes of Resize and Upsample that decide which pixels make each new one, and with what weights.
class Resampler {
 public:
  /// `legacy` is for Upsample and for Resize before opset 11, which have only `mode`.
  Resampler(NodeInfo& node, bool legacy);

  bool is_nearest() const { return mode_ == Mode::Nearest; }
  bool crops() const { return coordinates_ == Coordinates::CropAndResize; }

  /// The taps of each output position: 0 if the axis stays as it is.
  int64_t taps(const ResizedAxis& axis) const;
  /// Fills both tables of a `compute::Resampling`.
  void tabulate(const ResizedAxis& axis, int64_t* places, double* weights) const;

 private:
  enum class Mode : uint8_t { Nearest, Linear, Cubic };
  enum class Coordinates : uint8_t {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    AlignCorners,
    Asymmetric,
    HalfPixelForNearest,
    CropAndResize,
  };
  enum class Rounding : uint8_t { PreferFloor, PreferCeil, Floor, Ceil, CeilIfShrinking };

  double source(const ResizedAxis& axis, int64_t position) const;
  double nearest(const ResizedAxis& axis, double place) const;
  /// How much narrower than a pixel of the input the filter's unit is.
  double sharpness(const ResizedAxis& axis) const;
  void weigh(const ResizedAxis& axis, double place, int64_t count, int64_t* places, double* weights) const;

  Mode mode_;
  Coordinates coordinates_ = Coordinates::Asymmetric;
  Rounding rounding_ = Rounding::CeilIfShrinking;
  double cubic_a_ = 0;
  bool excludes_outside_ = false;
  bool antialiases_ = false;
};

}  // namespace ortolan::impl::cpu
