#include "compute/conv/depthwise_part.h"

#include <algorithm>

#include "compute/simd.h"

#define HWY_TARGET_INCLUDE "compute/conv/depthwise_part.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/lanes-inl.h"
#include "compute/matrix/float/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

using Floats = hn::ScalableTag<float>;
using Words = hn::RebindToSigned<Floats>;
using Vector = hn::Vec<Floats>;

/// A vector of channels; if `Partial`, of all channels, which are fewer.
template <bool Partial>
struct Channels {
  int64_t first;
  int64_t all;

  template <class D>
  HWY_INLINE hn::Vec<D> load(D d, const void* pixel) const {
    const auto* from = static_cast<const hn::TFromD<D>*>(pixel) + first;
    return Partial ? load_first(d, from, all) : hn::LoadU(d, from);
  }
  HWY_INLINE void store(Vector value, float* pixel) const {
    if constexpr (Partial) return store_first(value, Floats(), pixel, all);
    hn::StoreU(value, Floats(), pixel + first);
  }
};

struct FloatPixels {
  static constexpr int64_t kElementSize = sizeof(float);

  explicit FloatPixels(const Depthwise& whole) : bias(whole.starts) {}

  HWY_INLINE Vector start(auto channels) const { return channels.load(Floats(), bias); }
  HWY_INLINE static Vector load(auto channels, const std::byte* pixel) { return channels.load(Floats(), pixel); }
  HWY_INLINE static Vector finish(auto /*channels*/, Vector sum) { return sum; }

  const void* bias;
};

/// Rows that lie wholly in the padding are left out, so the bytes are centred on the padding's value.
struct BytePixels {
  static constexpr int64_t kElementSize = 1;
  using Bytes = hn::Rebind<uint8_t, Floats>;

  explicit BytePixels(const Depthwise& whole)
      : starts(whole.starts),
        signs(whole.input.type() == ElementType::Int8 ? 0x80 : 0),
        zero_point(std::to_integer<int>(*whole.padding) ^ signs) {}

  HWY_INLINE static Vector start(auto /*channels*/) { return hn::Zero(Floats()); }
  /// Each byte becomes the low bits of the float 2^23, which is then taken off.
  HWY_INLINE Vector load(auto channels, const std::byte* pixel) const {
    const auto bits =
        hn::Xor(hn::PromoteTo(Words(), channels.load(Bytes(), pixel)), hn::Set(Words(), 0x4b000000 | signs));
    return hn::Sub(hn::BitCast(Floats(), bits), hn::Set(Floats(), 0x1p23F + static_cast<float>(zero_point)));
  }
  HWY_INLINE Vector finish(auto channels, Vector sum) const {
    return hn::BitCast(Floats(), hn::Add(hn::ConvertTo(Words(), sum), channels.load(Words(), starts)));
  }

  const void* starts;
  int signs;
  int zero_point;
};

/// Adds one row of a kernel whose size is known, so that each pixel is loaded once for all the taps that meet it.
template <int Kernel, int Stride, class Pixel, class Weight>
HWY_INLINE void add_sliding(const Pixel& pixel_at, const Weight& weight_at, Vector* sums) {
  Vector taps[Kernel];
  ORTOLAN_UNROLL
  for (int64_t tap = 0; tap < Kernel; ++tap) taps[tap] = weight_at(tap);
  ORTOLAN_UNROLL
  for (int64_t place = 0; place < (kPixelsAtOnce - 1) * Stride + Kernel; ++place) {
    const Vector pixel = pixel_at(place);
    ORTOLAN_UNROLL
    for (int64_t tap = 0; tap < Kernel; ++tap) {
      const int64_t at = (place - tap) / Stride;
      if (place >= tap && (place - tap) % Stride == 0 && at < kPixelsAtOnce) {
        sums[at] = hn::MulAdd(pixel, taps[tap], sums[at]);
      }
    }
  }
}

/// One vector of channels of the next few pixels. A `Kernel` of 0 stands for any window.
template <int Kernel, int Stride, class Pixels, bool Partial>
HWY_INLINE void convolve_vector(const DepthwisePart& part, Pixels form, int64_t first, Channels<Partial> channels) {
  const WindowAxis& along = part.along;
  Vector sums[kPixelsAtOnce];
  ORTOLAN_UNROLL
  for (Vector& sum : sums) sum = form.start(channels);
  const std::byte* const* pixels = part.table + first * along.stride;
  for (const WindowRow& row : part.rows) {
    const float* weights = part.whole.weights + row.tap * along.kernel * channels.all;
    const auto pixel_at = [&](int64_t place) HWY_ATTR { return form.load(channels, pixels[place]); };
    const auto weight_at = [&](int64_t tap) HWY_ATTR { return channels.load(Floats(), weights + tap * channels.all); };
    if constexpr (Kernel > 0) {
      add_sliding<Kernel, Stride>(pixel_at, weight_at, sums);
    } else {
      for (int64_t tap = 0; tap < along.kernel; ++tap) {
        const Vector weight = weight_at(tap);
        ORTOLAN_UNROLL
        for (int64_t at = 0; at < kPixelsAtOnce; ++at) {
          sums[at] = hn::MulAdd(pixel_at(at * along.stride + tap * along.dilation), weight, sums[at]);
        }
      }
    }
    pixels += part.table_width;
  }
  float* const output = static_cast<float*>(part.output) + first * channels.all;
  const int64_t count = part.pixels - first;
  ORTOLAN_UNROLL
  for (int64_t at = 0; at < kPixelsAtOnce; ++at) {
    if (at >= count) break;
    channels.store(form.finish(channels, sums[at]), output + at * channels.all);
  }
}

template <int64_t Bytes>
HWY_INLINE void fetch(const void* from) {
  ORTOLAN_UNROLL
  for (int64_t i = 0; i < Bytes; i += 64) __builtin_prefetch(static_cast<const std::byte*>(from) + i, 0, 2);
}

template <class Pixels, int Kernel, int Stride, bool Partial = false>
HWY_NOINLINE HWY_FLATTEN void convolve_vectors(const DepthwisePart& part) {
  constexpr int64_t kBlock = kPixelsAtOnce * kTileLanes;
  const Pixels form(part.whole);
  const int64_t last = std::max<int64_t>(part.channels - kTileLanes, 0);
  for (int64_t first = 0; first < part.pixels; first += kPixelsAtOnce) {
    // The last vector may overlap the one before it.
    for (int64_t channel = 0; channel < part.channels; channel += kTileLanes) {
      // The vectors hop from pixel to pixel, which no hardware prefetcher follows.
      const int64_t done = first * part.channels + channel * kPixelsAtOnce;
      fetch<kBlock * std::max(Stride, 1) * Pixels::kElementSize>(part.upcoming + done * Stride * Pixels::kElementSize);
      if constexpr (std::is_same_v<Pixels, FloatPixels>) {
        fetch<kBlock * Pixels::kElementSize>(static_cast<float*>(part.output) + done + kPixelsAtOnce * part.channels);
      }
      convolve_vector<Kernel, Stride>(part, form, first, Channels<Partial>{std::min(channel, last), part.channels});
    }
  }
}

template <class Pixels>
void convolve_pixels(const DepthwisePart& part) {
  const auto is = [&](int64_t kernel, int64_t stride) HWY_ATTR {
    return part.along.kernel == kernel && part.along.stride == stride && part.along.dilation == 1;
  };
  if (part.channels < kTileLanes) return convolve_vectors<Pixels, 0, 0, true>(part);
  if (is(3, 1)) return convolve_vectors<Pixels, 3, 1>(part);
  if (is(3, 2)) return convolve_vectors<Pixels, 3, 2>(part);
  if (is(5, 1)) return convolve_vectors<Pixels, 5, 1>(part);
  if (is(5, 2)) return convolve_vectors<Pixels, 5, 2>(part);
  if (is(7, 1)) return convolve_vectors<Pixels, 7, 1>(part);
  convolve_vectors<Pixels, 0, 0>(part);
}

}  // namespace

void convolve_part(const DepthwisePart& part) {
  if (part.whole.input.type() == ElementType::Float32) return convolve_pixels<FloatPixels>(part);
  convolve_pixels<BytePixels>(part);
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void convolve_part(const DepthwisePart& part) { ORTOLAN_SIMD(convolve_part)(part); }

}  // namespace ortolan::impl::compute
#endif
