// Loads from a panel of low-bit weights. Include after <hwy/highway.h>.

#if defined(ORTOLAN_COMPUTE_MATRIX_LOW_BIT_PANEL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOLAN_COMPUTE_MATRIX_LOW_BIT_PANEL_INL_H_
#undef ORTOLAN_COMPUTE_MATRIX_LOW_BIT_PANEL_INL_H_
#else
#define ORTOLAN_COMPUTE_MATRIX_LOW_BIT_PANEL_INL_H_
#endif

#include <hwy/highway.h>

#include "compute/lanes-inl.h"
#include "compute/matrix/float/tile-inl.h"
#include "compute/matrix/float/widen-inl.h"
#include "compute/matrix/low_bit/rounding.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE::low_bit {

inline constexpr hn::ScalableTag<float> kFloats;
inline constexpr hn::ScalableTag<int32_t> kWords;
using Floats = hn::Vec<hn::ScalableTag<float>>;
using Words = hn::Vec<hn::ScalableTag<int32_t>>;

inline constexpr int kPanelVectors = kPanelColumns / kTileLanes;
/// In words: far enough ahead to hide the latency of memory.
inline constexpr int64_t kFetchDistance = 1024;

HWY_INLINE Words load_words(const uint32_t* from) { return hn::LoadU(kWords, reinterpret_cast<const int32_t*>(from)); }

HWY_INLINE Floats load_at(const Panels& from, int64_t index) {
  if (from.type == ElementType::Float32) return load_widened(reinterpret_cast<const float*>(from.data) + index);
  if (from.type == ElementType::Float16)
    return load_widened(reinterpret_cast<const hwy::float16_t*>(from.data) + index);
  return load_widened(reinterpret_cast<const hwy::bfloat16_t*>(from.data) + index);
}

/// `total` plus a group's share of one vector of a product, from the exact sum of its bytes times the codes. Every
/// `RoundingKernel` ends a group so, which gives them all the same bits.
HWY_INLINE Floats with_group(Floats total, Words sum, const RoundedGroup& group, Floats scales, Floats zero_points) {
  const Floats centred = hn::NegMulAdd(hn::Set(kFloats, group.sum), zero_points, hn::ConvertTo(kFloats, sum));
  return hn::MulAdd(centred, hn::Mul(hn::Set(kFloats, group.scale), scales), total);
}

HWY_INLINE void store_total(Floats total, const float* bias, float* c, int64_t column) {
  hn::StoreU(bias != nullptr ? hn::Add(total, hn::LoadU(kFloats, bias + column)) : total, kFloats, c + column);
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE::low_bit
HWY_AFTER_NAMESPACE();

#endif
