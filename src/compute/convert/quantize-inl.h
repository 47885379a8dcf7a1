// Between vectors of floats and quantized bytes. Include after <hwy/highway.h>.

#if defined(ORTOLAN_COMPUTE_QUANTIZE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOLAN_COMPUTE_QUANTIZE_INL_H_
#undef ORTOLAN_COMPUTE_QUANTIZE_INL_H_
#else
#define ORTOLAN_COMPUTE_QUANTIZE_INL_H_
#endif

#include <hwy/highway.h>

#include <bit>

#include "compute/convert/quantize.h"
#include "compute/vector_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {

/// Converts between bytes and "steps": numbers in units of the scale. `at` is a place from `for_each_vector`.
class ByteCodec {
 public:
  using Floats = hn::ScalableTag<float>;
  using Steps = hn::Vec<Floats>;

  HWY_INLINE explicit ByteCodec(const Quantization& quantization)
      : low_(hn::Set(Floats(), static_cast<float>(quantization.lowest() - quantization.zero_point))),
        high_(hn::Set(Floats(), static_cast<float>(quantization.highest() - quantization.zero_point))),
        zero_point_(hn::Set(Words(), quantization.zero_point)),
        as_float_(hn::Set(Words(), std::bit_cast<int32_t>(kIntegers) | static_cast<uint8_t>(quantization.lowest()))),
        from_lowest_(hn::Set(Halves(), static_cast<int16_t>(quantization.zero_point - quantization.lowest()))),
        signs_(hn::Set(AllBytes(), static_cast<uint8_t>(quantization.lowest()))) {}

  template <class Place>
  HWY_INLINE Steps load(const uint8_t* bytes, Place at) const {
    const auto words = hn::Xor(hn::PromoteTo(Words(), at.as(Bytes()).load(bytes)), as_float_);
    return hn::Add(hn::BitCast(Floats(), words), hn::Sub(low_, hn::Set(Floats(), kIntegers)));
  }

  /// Stores `steps(at)` at each place of `count` bytes. Mark the lambda `HWY_ATTR`.
  template <class Source>
  HWY_INLINE void store(const Source& steps, uint8_t* bytes, int64_t count) const {
    int64_t done = 0;
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    constexpr int64_t kLanes = kLanesOf<Floats>;
    const auto pair = [&](int64_t first) HWY_ATTR {
      return narrowed(rounded(steps(WholeVector<Floats>{first})), rounded(steps(WholeVector<Floats>{first + kLanes})));
    };
    for (; done + 4 * kLanes <= count; done += 4 * kLanes)
      hn::StoreU(narrowed(pair(done), pair(done + 2 * kLanes)), AllBytes(), bytes + done);
    if (done + 2 * kLanes <= count) {
      const auto halves = pair(done);
      hn::StoreU(hn::LowerHalf(narrowed(halves, halves)), hn::Half<AllBytes>(), bytes + done);
      done += 2 * kLanes;
    }
#endif
    for_each_vector(Floats(), done, count, [&](auto at) HWY_ATTR {
      const auto words = hn::Add(hn::BitCast(Words(), with_rounder(steps(at))), zero_point_);
      at.as(Bytes()).store(hn::TruncateTo(Bytes(), hn::BitCast(hn::RebindToUnsigned<Words>(), words)), bytes);
    });
  }

  /// Stores rows of 2 or 4 vectors; with AVX-512, only `count` bytes of 2 vectors. Each stage is taken for all vectors
  /// before the next, since a core cannot look far enough ahead to hide the latency of one's way through all stages.
  template <int Rows, int Vectors>
  HWY_INLINE void store(const Steps (&steps)[Rows][Vectors], uint8_t* bytes, int64_t row_stride,
                        [[maybe_unused]] int64_t count) const {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    constexpr int kCount = Rows * Vectors;
    hn::Vec<Words> words[kCount];
    hn::Vec<Halves> pairs[kCount / 2];
    ORTOLAN_UNROLL
    for (int i = 0; i < kCount; ++i) words[i] = in_register(rounded(steps[i / Vectors][i % Vectors]));
    ORTOLAN_UNROLL
    for (int i = 0; i < kCount; i += 2) pairs[i / 2] = in_register(narrowed(words[i], words[i + 1]));
    ORTOLAN_UNROLL
    for (int i = 0; i < kCount; i += 4, bytes += 4 / Vectors * row_stride) {
      const auto four = narrowed(pairs[i / 2], pairs[HWY_MIN(i + 2, kCount - 2) / 2]);
      if constexpr (Vectors == 4) {
        hn::StoreU(four, AllBytes(), bytes);
      } else {
        const hn::Half<AllBytes> half;
        const auto at = masked_place(half, 0, count);
        at.store(hn::LowerHalf(half, four), bytes);
        if (i + 2 < kCount) at.store(hn::UpperHalf(half, four), bytes + row_stride);
      }
    }
#else
    ORTOLAN_UNROLL
    for (int row = 0; row < Rows; ++row, bytes += row_stride) {
      ORTOLAN_UNROLL
      for (int v = 0; v < Vectors; ++v)
        store([&](auto /*at*/) HWY_ATTR { return steps[row][v]; }, bytes + v * kLanesOf<Floats>, kLanesOf<Floats>);
    }
#endif
  }

  /// What `load` would give after `store`.
  HWY_INLINE Steps snapped(Steps steps) const { return hn::Sub(with_rounder(steps), hn::Set(Floats(), kRounder)); }

 private:
  using Words = hn::RebindToSigned<Floats>;
  using Halves = hn::Repartition<int16_t, Floats>;
  using AllBytes = hn::Repartition<uint8_t, Floats>;
  /// One for each float.
  using Bytes = hn::Rebind<uint8_t, Floats>;

  /// From here on, floats lie 1 apart.
  static constexpr float kIntegers = 0x1p23F;
  /// Adding this rounds a small number to nearest even, and leaves that integer in the low bits.
  static constexpr float kRounder = 0x1.8p23F;

  HWY_INLINE Steps with_rounder(Steps steps) const {
    return hn::Add(hn::Min(hn::Max(steps, low_), high_), hn::Set(Floats(), kRounder));
  }

  // Narrowing four vectors together saturates as it goes, and crosses the parts of a register once.
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  HWY_INLINE hn::Vec<Words> rounded(Steps steps) const { return {ORTOLAN_X86(cvtps_epi32)(at_most(steps, high_).raw)}; }

  HWY_INLINE hn::Vec<Halves> narrowed(hn::Vec<Words> low, hn::Vec<Words> high) const {
    return hn::SaturatedAdd(hn::Vec<Halves>{ORTOLAN_X86(packs_epi32)(low.raw, high.raw)}, from_lowest_);
  }

  HWY_INLINE hn::Vec<AllBytes> narrowed(hn::Vec<Halves> low, hn::Vec<Halves> high) const {
    const hn::Vec<Words> mixed{ORTOLAN_X86(packus_epi16)(low.raw, high.raw)};
    return hn::Xor(hn::BitCast(AllBytes(), transposed_words<4>(mixed)), signs_);
  }
#endif

  Steps low_, high_;
  hn::Vec<Words> zero_point_;
  /// The bits that turn a byte into `kIntegers` plus its distance from the lowest one.
  hn::Vec<Words> as_float_;
  hn::Vec<Halves> from_lowest_;
  hn::Vec<AllBytes> signs_;
};

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
