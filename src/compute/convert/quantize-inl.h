// Between vectors of floats and quantized bytes. Include after <hwy/highway.h>.

#if defined(ORTOLAN_COMPUTE_QUANTIZE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOLAN_COMPUTE_QUANTIZE_INL_H_
#undef ORTOLAN_COMPUTE_QUANTIZE_INL_H_
#else
#define ORTOLAN_COMPUTE_QUANTIZE_INL_H_
#endif

#include <hwy/highway.h>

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
        from_lowest_(hn::Set(Halves(), static_cast<int16_t>(quantization.zero_point - quantization.lowest()))),
        signs_(hn::Set(AllBytes(), static_cast<uint8_t>(quantization.lowest()))) {}

  template <class Place>
  HWY_INLINE Steps load(const uint8_t* bytes, Place at) const {
    const auto unsigned_bytes = hn::Xor(at.as(Bytes()).load(bytes), hn::Set(Bytes(), hn::GetLane(signs_)));
    return hn::Add(hn::ConvertTo(Floats(), hn::PromoteTo(Words(), unsigned_bytes)), low_);
  }

  /// Stores `steps(at)` at each place of `count` bytes. Mark the lambda `HWY_ATTR`.
  template <class Source>
  HWY_INLINE void store(const Source& steps, uint8_t* bytes, int64_t count) const {
    int64_t done = 0;
    // Narrowing four vectors together saturates as it goes, and crosses the parts of a register once.
#if HWY_TARGET == HWY_AVX2
    const auto rounded = [&](int64_t offset) HWY_ATTR {
      return _mm256_cvtps_epi32(at_most(steps(WholeVector<Floats>{done + offset}), high_).raw);
    };
    for (; done + 32 <= count; done += 32) {
      const __m256i low = _mm256_adds_epi16(_mm256_packs_epi32(rounded(0), rounded(8)), from_lowest_.raw);
      const __m256i high = _mm256_adds_epi16(_mm256_packs_epi32(rounded(16), rounded(24)), from_lowest_.raw);
      const hn::Vec<Words> in_order{
          _mm256_permutevar8x32_epi32(_mm256_packus_epi16(low, high), _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))};
      hn::StoreU(hn::Xor(hn::BitCast(AllBytes(), in_order), signs_), AllBytes(), bytes + done);
    }
#elif HWY_TARGET == HWY_AVX3
    const auto rounded = [&](int64_t offset) HWY_ATTR {
      return _mm512_cvtps_epi32(at_most(steps(WholeVector<Floats>{done + offset}), high_).raw);
    };
    const auto pair = [&](int64_t offset) HWY_ATTR {
      return _mm512_adds_epi16(_mm512_packs_epi32(rounded(offset), rounded(offset + 16)), from_lowest_.raw);
    };
    const auto in_order = [&](__m512i low, __m512i high) HWY_ATTR {
      const __m512i order = _mm512_set_epi32(15, 11, 7, 3, 14, 10, 6, 2, 13, 9, 5, 1, 12, 8, 4, 0);
      return hn::Xor(hn::Vec<AllBytes>{_mm512_permutexvar_epi32(order, _mm512_packus_epi16(low, high))}, signs_);
    };
    for (; done + 64 <= count; done += 64) hn::StoreU(in_order(pair(0), pair(32)), AllBytes(), bytes + done);
    if (done + 32 <= count) {
      const __m512i halves = pair(0);
      hn::StoreU(hn::LowerHalf(in_order(halves, halves)), hn::Half<AllBytes>(), bytes + done);
      done += 32;
    }
#endif
    for_each_vector(Floats(), done, count, [&](auto at) HWY_ATTR {
      const auto words = hn::Add(hn::BitCast(Words(), with_rounder(steps(at))), zero_point_);
      at.as(Bytes()).store(hn::TruncateTo(Bytes(), hn::BitCast(hn::RebindToUnsigned<Words>(), words)), bytes);
    });
  }

  /// What `load` would give after `store`.
  HWY_INLINE Steps snapped(Steps steps) const { return hn::Sub(with_rounder(steps), hn::Set(Floats(), kRounder)); }

 private:
  using Words = hn::RebindToSigned<Floats>;
  using Halves = hn::Repartition<int16_t, Floats>;
  using AllBytes = hn::Repartition<uint8_t, Floats>;
  /// One for each float.
  using Bytes = hn::Rebind<uint8_t, Floats>;

  /// Adding this rounds a small number to nearest even, and leaves that integer in the low bits.
  static constexpr float kRounder = 0x1.8p23F;

  HWY_INLINE Steps with_rounder(Steps steps) const {
    return hn::Add(hn::Min(hn::Max(steps, low_), high_), hn::Set(Floats(), kRounder));
  }

  Steps low_, high_;
  hn::Vec<Words> zero_point_;
  hn::Vec<Halves> from_lowest_;
  hn::Vec<AllBytes> signs_;
};

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
