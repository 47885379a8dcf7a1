#include "compute/conv/planar_tile.h"

#include <algorithm>

#include "base/check_cancelled.h"
#include "compute/simd.h"
#define HWY_TARGET_INCLUDE "compute/conv/planar_tile.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/matrix/float/tile-inl.h"
#include "compute/matrix/int8/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

using Floats = Tile<1>::Vector;

struct FloatSums : AddProduct {
  static constexpr int kSums = kTileSums;
  static constexpr int kLeastVectors = 3;

  HWY_INLINE static Floats add(Floats a, Floats b) { return hn::Add(a, b); }
};

/// The vectors of floats only carry the bits. Each product needs a register on its way to the sum.
struct PairSums {
  static constexpr int kSums = kTileSums * 2 / 3;
  static constexpr int kLeastVectors = kSums / 4;

  HWY_INLINE void operator()(Floats& sum, Floats a, Floats b) const {
    sum = floats(dot::accumulated(words(sum), dot::sum_of_wide_products(words(a), words(b))));
  }
  HWY_INLINE static Floats add(Floats a, Floats b) { return floats(hn::Add(words(a), words(b))); }

  HWY_INLINE static dot::Words words(Floats bits) { return hn::BitCast(dot::WordTag(), bits); }
  HWY_INLINE static Floats floats(dot::Words bits) { return hn::BitCast(Tile<1>::Tag(), bits); }
};

template <class Form, int Channels>
HWY_NOINLINE HWY_FLATTEN void add_for_channels(const ShiftedSums& job, int64_t first) {
  constexpr int kVectors = Channels == 1 ? 8 : std::min(Form::kSums / Channels, 4);
  constexpr int64_t kPixels = int64_t{kVectors} * kTileLanes;
  static_assert(kPixels <= ShiftedSums::kRoom);
  using Sums = Tile<Channels, kVectors>;
  const typename Sums::Tag d;
  const float* weights[Channels];
  ORTOLAN_UNROLL
  for (int channel = 0; channel < Channels; ++channel)
    weights[channel] = opaque(job.weights + (first + channel) * job.weight_stride);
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
    const float* const pixels = opaque(job.pixels + pixel);
    for (const ShiftedSums::Term term : job.terms) {
      const float* const from = pixels + term.pixel;
      tile.multiply_add([&](int64_t channel) HWY_ATTR { return weights[channel][term.weight]; },
                        [&](int64_t v) HWY_ATTR { return LoadU(d, from + v * kTileLanes); }, Form());
    }
    if (job.bias != nullptr)
      tile.for_each([&](auto& sum, int64_t row, int64_t)
                        HWY_ATTR { sum = Form::add(sum, Set(d, job.bias[first + row])); });
    tile.store(to, job.sum_stride);
  }
}

template <class Form>
void add_for_all_channels(const ShiftedSums& sums) {
  constexpr int kMostChannels = Form::kSums / Form::kLeastVectors;
  for (int64_t first = 0; first < sums.channels; first += kMostChannels) {
    with_constant<kMostChannels>(std::min<int64_t>(kMostChannels, sums.channels - first),
                                 [&]<int Channels>() HWY_ATTR { add_for_channels<Form, Channels>(sums, first); });
  }
}

}  // namespace

void add_shifted(const ShiftedSums& sums) {
  sums.in_pairs ? add_for_all_channels<PairSums>(sums) : add_for_all_channels<FloatSums>(sums);
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void add_shifted(const ShiftedSums& sums) { ORTOLAN_SIMD(add_shifted)(sums); }

}  // namespace ortolan::impl::compute
#endif
