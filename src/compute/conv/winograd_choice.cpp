// The cost model that picks Winograd's transform for a convolution, or none.

#include <algorithm>

#include "compute/conv/algorithms.h"
#include "compute/conv/winograd_transform.h"

namespace ortolan::impl::compute {
namespace {

// A sweep needs runs of at least the widest vector.
constexpr int64_t kFewestChannels = 16;
// A narrower group does not repay the copy of its channels.
constexpr int64_t kFewestGroupChannels = 24;

}  // namespace

const WinogradTransform* choose_winograd(const Filter& filter, const Window& window) {
  if (std::min(filter.inputs, filter.outputs) < (filter.groups > 1 ? kFewestGroupChannels : kFewestChannels))
    return nullptr;
  if (window.size() == 3) {
    // The frames' channels lie side by side, where the tiles of a dilated span would. Dilated frames are mostly
    // padding.
    if (window[0].kernel > kMostWinogradPoints || window[0].dilation > 1 || window[2].dilation > 1) return nullptr;
    Filter stacked = filter;
    stacked.inputs *= window[0].kernel;
    return choose_winograd(stacked, window.slice(1));
  }
  const int64_t taps = window.back().kernel;
  const int64_t stride = window.back().stride;
  // Rounding errors grow with the points, and multiply across axes. With these they stay near 1e-6 of the outputs'
  // size. A stride divides the points between two phases.
  const int64_t most_points = window.size() == 1 ? kMostWinogradPoints : stride == 1 ? 6 : 8;
  // What it costs to transform one weight, and one value of a tile, in multiply-adds. With a stride or in groups, more
  // of a tile's values come from memory.
  constexpr double kWeightCost = 4;
  const double tile_cost = stride == 1 && filter.groups == 1 ? 14 : 20;
  // A window that holds only padding must give the bias exactly.
  const auto suits = [&](const WindowAxis& axis) {
    return axis.stride == stride && (stride == 1 || axis.dilation == 1) && axis.kernel == taps &&
           axis.taps_inside(0).size() > 0 && axis.taps_inside(axis.output - 1).size() > 0;
  };
  if (window.size() > 2 || taps > kMostWinogradPoints || !std::ranges::all_of(window, suits)) return nullptr;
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
    if (transform.taps != taps || transform.stride != stride || transform.points > most_points) continue;
    double points = 1;
    double tiles = 1;
    for (const WindowAxis& axis : window) {
      points *= static_cast<double>(transform.points);
      tiles *= static_cast<double>(spans_along(axis, transform) * axis.dilation);
    }
    // Fewer than four rows do not fill the pipeline of a product.
    const double cost = points * ((std::max(tiles, 4.0) + kWeightCost) * pairs +
                                  tiles * tile_cost * static_cast<double>(filter.inputs + filter.outputs));
    if (cost < least_cost) {
      least_cost = cost;
      best = &transform;
    }
  }
  return best;
}

}  // namespace ortolan::impl::compute
