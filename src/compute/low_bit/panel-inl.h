// Loads from a panel of low-bit weights. Include after <hwy/highway.h>.

#if defined(ORTOLAN_COMPUTE_LOW_BIT_PANEL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOLAN_COMPUTE_LOW_BIT_PANEL_INL_H_
#undef ORTOLAN_COMPUTE_LOW_BIT_PANEL_INL_H_
#else
#define ORTOLAN_COMPUTE_LOW_BIT_PANEL_INL_H_
#endif

#include <hwy/highway.h>

#include "compute/gemm/tile-inl.h"
#include "compute/gemm/widen-inl.h"
#include "compute/lanes-inl.h"
#include "compute/low_bit/panel.h"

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

}  // namespace ortolan::impl::compute::HWY_NAMESPACE::low_bit
HWY_AFTER_NAMESPACE();

#endif
