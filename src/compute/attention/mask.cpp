#include "compute/attention/kernels.h"
#include "compute/simd.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/attention/mask.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/attention/attention-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {

void flags_to_bias(const uint8_t* flags, int64_t count, float* bias) {
  const hn::RebindToSigned<FloatTag> words;
  const hn::Rebind<uint8_t, FloatTag> bytes;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const auto dropped = hn::Eq(hn::PromoteTo(words, hn::LoadU(bytes, flags + i)), hn::Zero(words));
    hn::StoreU(hn::IfThenElseZero(hn::RebindMask(kTag, dropped), hn::Set(kTag, kMinusInfinity)), kTag, bias + i);
  }
  for (; i < count; ++i) bias[i] = flags[i] != 0 ? 0 : kMinusInfinity;
}

KeyRange unmasked_range(const float* bias, int64_t first, int64_t count) {
  const float peak = largest_of(kTag, bias, count, kMinusInfinity);
  const auto all_masked = [=](Floats values)
                              HWY_ATTR { return hn::AllTrue(kTag, is_masked(values, hn::Set(kTag, peak))); };
  int64_t begin = 0;
  int64_t end = count;
  while (end - begin >= kLanes && all_masked(hn::LoadU(kTag, bias + end - kLanes))) end -= kLanes;
  while (end > begin && all_masked(hn::Set(kTag, bias[end - 1]))) --end;
  while (end - begin >= kLanes && all_masked(hn::LoadU(kTag, bias + begin))) begin += kLanes;
  while (end > begin && all_masked(hn::Set(kTag, bias[begin]))) ++begin;

  const Floats bits = fold_vectors(
      kTag, begin, end, hn::Zero(kTag), [=](Floats seen, auto at) HWY_ATTR { return hn::Or(seen, at.load(bias)); },
      [](Floats a, Floats b) HWY_ATTR { return hn::Or(a, b); });
  return {first + begin, first + end, peak, !hn::AllTrue(kTag, hn::Eq(bits, hn::Zero(kTag)))};
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void flags_to_bias(const uint8_t* flags, int64_t count, float* bias) {
  ORTOLAN_SIMD(flags_to_bias)(flags, count, bias);
}

KeyRange unmasked_range(const float* bias, int64_t first, int64_t count) {
  return ORTOLAN_SIMD(unmasked_range)(bias, first, count);
}

}  // namespace ortolan::impl::compute
#endif
