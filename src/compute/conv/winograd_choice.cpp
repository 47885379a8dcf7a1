// The cost model that picks Winograd's transform for a convolution, or none.

#include <algorithm>

#include "compute/conv/algorithms.h"
#include "compute/conv/winograd_transform.h"

namespace ortolan::impl::compute {

const WinogradTransform* choose_winograd(const Filter& filter, const Window& window) {
  // A sweep needs runs of at least the widest vector.
  constexpr int64_t kFewestChannels = 16;
  // Rounding errors grow with the points, and multiply across axes. With these they stay near 1e-6 of the outputs'
  // size.
  const int64_t most_points = window.size() == 1 ? kMostWinogradPoints : 6;
  // What it costs to transform one weight, and one value of a tile, in multiply-adds.
  constexpr double kWeightCost = 4;
  constexpr double kTileCost = 14;
  // A window that holds only padding must give the bias exactly.
  const auto suits = [&](const WindowAxis& axis) {
    return axis.stride == 1 && axis.kernel == filter.row_taps && axis.taps_inside(0).size() > 0 &&
           axis.taps_inside(axis.output - 1).size() > 0;
  };
  if (window.size() > 2 || filter.row_taps > kMostWinogradPoints || filter.groups > 1 ||
      std::min(filter.inputs, filter.outputs) < kFewestChannels || !std::ranges::all_of(window, suits)) {
    return nullptr;
  }
  const auto pairs = static_cast<double>(filter.inputs * filter.outputs);
  // The direct algorithm passes over padding, which a wide dilation makes much of.
  double least_cost = pairs;
  for (const WindowAxis& axis : window) {
    int64_t products = 0;
    for (int64_t tap = 0; tap < axis.kernel; ++tap) products += axis.outputs_inside(tap).size();
    least_cost *= static_cast<double>(axis.dilation > 1 ? products : axis.output * axis.kernel);
  }
  const WinogradTransform* best = nullptr;
  for (const WinogradTransform& transform : winograd_transforms()) {
    if (transform.taps != filter.row_taps || transform.points > most_points) continue;
    double points = 1;
    double tiles = 1;
    for (const WindowAxis& axis : window) {
      points *= static_cast<double>(transform.points);
      tiles *= static_cast<double>(spans_along(axis, transform) * axis.dilation);
    }
    // Fewer than four rows do not fill the pipeline of a product.
    const double cost = points * ((std::max(tiles, 4.0) + kWeightCost) * pairs +
                                  tiles * kTileCost * static_cast<double>(filter.inputs + filter.outputs));
    if (cost < least_cost) {
      least_cost = cost;
      best = &transform;
    }
  }
  return best;
}

}  // namespace ortolan::impl::compute
