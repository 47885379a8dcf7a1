// Between vectors of floats and quantized bytes. Include after <hwy/highway.h>.

#if defined(ORTOLAN_COMPUTE_QUANTIZE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOLAN_COMPUTE_QUANTIZE_INL_H_
#undef ORTOLAN_COMPUTE_QUANTIZE_INL_H_
#else
#define ORTOLAN_COMPUTE_QUANTIZE_INL_H_
#endif

#include <hwy/highway.h>

#include "compute/quantize.h"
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
        sign_(hn::Set(Words(), -quantization.lowest())) {}

  template <class Place>
  HWY_INLINE Steps load(const uint8_t* bytes, Place at) const {
    const auto from_lowest = hn::Xor(hn::PromoteTo(Words(), at_bytes(at).load(bytes)), sign_);
    return hn::Add(hn::ConvertTo(Floats(), from_lowest), low_);
  }

  template <class Place>
  HWY_INLINE void store(Steps steps, uint8_t* bytes, Place at) const {
    const auto words = hn::Add(hn::BitCast(Words(), with_rounder(steps)), zero_point_);
    at_bytes(at).store(hn::TruncateTo(Bytes(), hn::BitCast(hn::RebindToUnsigned<Words>(), words)), bytes);
  }

  /// What `load` would give after `store`.
  HWY_INLINE Steps snapped(Steps steps) const { return hn::Sub(with_rounder(steps), hn::Set(Floats(), kRounder)); }

 private:
  using Words = hn::RebindToSigned<Floats>;
  using Bytes = hn::Rebind<uint8_t, Floats>;

  /// Adding this rounds a small number to nearest even, and leaves that integer in the low bits.
  static constexpr float kRounder = 0x1.8p23F;

  HWY_INLINE static WholeVector<Bytes> at_bytes(WholeVector<Floats> at) { return {at.offset}; }
  HWY_INLINE static PartialVector<Bytes> at_bytes(PartialVector<Floats> at) { return {at.offset, at.count}; }

  HWY_INLINE Steps with_rounder(Steps steps) const {
    return hn::Add(hn::Min(hn::Max(steps, low_), high_), hn::Set(Floats(), kRounder));
  }

  Steps low_, high_;
  hn::Vec<Words> zero_point_, sign_;
};

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
