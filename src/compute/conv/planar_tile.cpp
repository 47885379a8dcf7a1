#include "compute/conv/planar_tile.h"

#include <algorithm>

#include "base/check_cancelled.h"
#include "compute/simd.h"
#define HWY_TARGET_INCLUDE "compute/conv/planar_tile.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/matrix/float/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

constexpr int kMostChannels = kTileSums / 3;

template <int Channels>
HWY_NOINLINE HWY_FLATTEN void add_for_channels(const ShiftedSums& job, int64_t first) {
  constexpr int kVectors = Channels == 1 ? 8 : Channels <= kTileSums / 4 ? 4 : 3;
  constexpr int64_t kPixels = int64_t{kVectors} * kTileLanes;
  static_assert(kPixels <= ShiftedSums::kRoom);
  using Sums = Tile<Channels, kVectors>;
  const typename Sums::Tag d;
  const int64_t weight_stride = job.weight_stride;
  const float* const weights = job.weights + first * weight_stride;
  Progress progress;
  for (int64_t next = 0; next < job.pixel_count; next += kPixels) {
    const int64_t pixel = std::max<int64_t>(std::min(next, job.pixel_count - kPixels), 0);
    progress.add(std::ssize(job.terms) * kPixels);
    float* const to = job.sums + first * job.sum_stride + pixel;
    Sums tile;
    tile.clear();
    ORTOLAN_UNROLL
    for (int64_t channel = 0; channel < Channels; ++channel) {
      ORTOLAN_UNROLL
      for (int64_t line = 0; line < kPixels; line += kPanelColumns)
        __builtin_prefetch(to + channel * job.sum_stride + kPixels + line, 0, 2);
    }
    for (const ShiftedSums::Term term : job.terms) {
      const float* const from = job.pixels + pixel + term.pixel;
      const float* const own = opaque(weights + term.weight);
      tile.multiply_add([&](int64_t channel) HWY_ATTR { return own[channel * weight_stride]; },
                        [&](int64_t v) HWY_ATTR { return LoadU(d, from + v * kTileLanes); });
    }
    if (job.bias != nullptr)
      tile.for_each([&](auto& sum, int64_t row, int64_t) HWY_ATTR { sum = Add(sum, Set(d, job.bias[first + row])); });
    tile.store(to, job.sum_stride);
  }
}

}  // namespace

void add_shifted(const ShiftedSums& sums) {
  for (int64_t first = 0; first < sums.channels; first += kMostChannels) {
    with_constant<kMostChannels>(std::min<int64_t>(kMostChannels, sums.channels - first),
                                 [&]<int Channels>() HWY_ATTR { add_for_channels<Channels>(sums, first); });
  }
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void add_shifted(const ShiftedSums& sums) { ORTOLAN_SIMD(add_shifted)(sums); }

}  // namespace ortolan::impl::compute
#endif
