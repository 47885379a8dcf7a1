#include "compute/conv/depthwise_part.h"

#include <algorithm>

#include "compute/simd.h"

#define HWY_TARGET_INCLUDE "compute/conv/depthwise_part.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/matrix/float/output-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;

/// A vector of channels; if `Partial`, of all channels, which are fewer.
template <bool Partial>
struct Channels {
  int64_t first;
  int64_t all;

  HWY_INLINE Vector load(const float* pixel) const {
    return Partial ? load_first(Floats(), pixel, all) : hn::LoadU(Floats(), pixel + first);
  }
  HWY_INLINE void store(Vector value, float* pixel) const {
    if constexpr (Partial) return store_first(value, Floats(), pixel, all);
    hn::StoreU(value, Floats(), pixel + first);
  }
};

/// Adds one row of a kernel whose size is known, so that each pixel is loaded once for all the taps that meet it.
template <int Pixels, int Kernel, int Stride, class Pixel, class Weight>
HWY_INLINE void add_sliding(const Pixel& pixel_at, const Weight& weight_at, Vector* sums) {
  Vector taps[Kernel];
  ORTOLAN_UNROLL
  for (int64_t tap = 0; tap < Kernel; ++tap) taps[tap] = weight_at(tap);
  ORTOLAN_UNROLL
  for (int64_t place = 0; place < (Pixels - 1) * Stride + Kernel; ++place) {
    const Vector pixel = pixel_at(place);
    ORTOLAN_UNROLL
    for (int64_t tap = 0; tap < Kernel; ++tap) {
      const int64_t at = (place - tap) / Stride;
      if (place >= tap && (place - tap) % Stride == 0 && at < Pixels) {
        add_product(sums[at], pixel, taps[tap]);
      }
    }
  }
}

/// One vector of channels of the next few pixels. A `Kernel` of 0 stands for any window.
template <int Pixels, int Kernel, int Stride, bool Partial>
HWY_INLINE void convolve_vector(const DepthwisePart& part, const DepthwiseRow& row, int64_t first,
                                Channels<Partial> channels) {
  const WindowAxis& along = part.along;
  Vector sums[Pixels];
  ORTOLAN_UNROLL
  for (Vector& sum : sums) sum = channels.load(part.finish.bias);
  for (const DepthwiseLine& line : row.lines) {
    const float* const* pixels = line.pixels + first * along.stride;
    const auto pixel_at = [&](int64_t place) HWY_ATTR { return channels.load(pixels[place]); };
    const auto weight_at = [&](int64_t tap) HWY_ATTR { return channels.load(line.weights + tap * channels.all); };
    if constexpr (Kernel > 0) {
      add_sliding<Pixels, Kernel, Stride>(pixel_at, weight_at, sums);
    } else {
      for (int64_t tap = 0; tap < along.kernel; ++tap) {
        const Vector weight = weight_at(tap);
        ORTOLAN_UNROLL
        for (int64_t at = 0; at < Pixels; ++at) {
          sums[at] = hn::MulAdd(pixel_at(at * along.stride + tap * along.dilation), weight, sums[at]);
        }
      }
    }
  }
  if (part.finish.clips) {
    ORTOLAN_UNROLL
    for (Vector& sum : sums) sum = clipped(sum, part.finish.low, part.finish.high);
  }
  float* output = row.output + first * channels.all;
  const int64_t count = part.pixels - first;
  ORTOLAN_UNROLL
  for (int64_t at = 0; at < Pixels; ++at, output += channels.all) {
    if (at >= count) break;
    channels.store(sums[at], output);
  }
}

template <int64_t Count>
HWY_INLINE void fetch(const float* from) {
  from = opaque(from);
  ORTOLAN_UNROLL
  for (int64_t i = 0; i < Count; i += kPanelColumns) __builtin_prefetch(from + i, 0, 2);
}

template <int Pixels, int Kernel, int Stride, bool Partial = false>
HWY_NOINLINE HWY_FLATTEN void convolve_vectors(const DepthwisePart part) {
  constexpr int64_t kBlock = int64_t{Pixels} * kTileLanes;
  constexpr int kStride = std::max(Stride, 1);
  const int64_t last = std::max<int64_t>(part.channels - kTileLanes, 0);
  for (int64_t first = 0; first < part.pixels; first += Pixels) {
    // The last vector may overlap the one before it.
    for (int64_t channel = 0; channel < part.channels; channel += kTileLanes) {
      const int64_t done = first * part.channels + channel * Pixels;
      for (const DepthwiseRow& row : part.rows) {
        // The vectors hop from pixel to pixel, which no hardware prefetcher follows.
        if (row.upcoming != nullptr) {
          ORTOLAN_UNROLL
          for (int i = 0; i < kStride; ++i)
            fetch<kBlock * kStride>(row.upcoming + done * kStride - i * part.along.input * part.channels);
          fetch<kBlock>(row.output + done + Pixels * part.channels);
        }
        convolve_vector<Pixels, Kernel, Stride>(part, row, first,
                                                Channels<Partial>{std::min(channel, last), part.channels});
      }
    }
  }
}

template <int Pixels>
void convolve_pixels(const DepthwisePart& part) {
  const auto is = [&](int64_t kernel, int64_t stride) HWY_ATTR {
    return part.along.kernel == kernel && part.along.stride == stride && part.along.dilation == 1;
  };
  if (is(3, 1)) return convolve_vectors<Pixels, 3, 1>(part);
  if (is(3, 2)) return convolve_vectors<Pixels, 3, 2>(part);
  if (is(5, 1)) return convolve_vectors<Pixels, 5, 1>(part);
  if (is(5, 2)) return convolve_vectors<Pixels, 5, 2>(part);
  if (is(7, 1)) return convolve_vectors<Pixels, 7, 1>(part);
  convolve_vectors<Pixels, 0, 0>(part);
}

}  // namespace

void convolve_part(const DepthwisePart& part) {
  if (part.channels < kTileLanes) return convolve_vectors<kPixelsAtOnce, 0, 0, true>(part);
  // One pixel less at a time wastes less at the end of a row, if it takes no more steps.
  if (ceil_div(part.pixels, kPixelsAtOnce - 1) == ceil_div(part.pixels, kPixelsAtOnce))
    return convolve_pixels<kPixelsAtOnce - 1>(part);
  convolve_pixels<kPixelsAtOnce>(part);
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void convolve_part(const DepthwisePart& part) { ORTOLAN_SIMD(convolve_part)(part); }

}  // namespace ortolan::impl::compute
#endif
