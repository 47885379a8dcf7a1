// Loads a vector of a packed matrix as float32. Compiled once for each target, like tile-inl.h.
#if defined(ORTOLAN_COMPUTE_MATRIX_WIDEN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOLAN_COMPUTE_MATRIX_WIDEN_INL_H
#undef ORTOLAN_COMPUTE_MATRIX_WIDEN_INL_H
#else
#define ORTOLAN_COMPUTE_MATRIX_WIDEN_INL_H
#endif

#include <hwy/highway.h>

#include "base/checked.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {

HWY_INLINE auto load_widened(const float* from) { return LoadU(hwy::HWY_NAMESPACE::ScalableTag<float>(), from); }

HWY_INLINE auto load_widened(const hwy::bfloat16_t* from) {
  namespace hn = hwy::HWY_NAMESPACE;
#if HWY_TARGET == HWY_AVX2
  // The load fills both halves of the vector for nothing, which leaves one shuffle.
  const __m256i to_high_halves =
      _mm256_setr_epi16(-1, 0x100, -1, 0x302, -1, 0x504, -1, 0x706, -1, 0x908, -1, 0xb0a, -1, 0xd0c, -1, 0xf0e);
  const auto twice = LoadDup128(hn::ScalableTag<uint16_t>(), reinterpret_cast<const uint16_t*>(from));
  return hn::Vec256<float>{_mm256_castsi256_ps(_mm256_shuffle_epi8(twice.raw, to_high_halves))};
#else
  const hn::ScalableTag<uint32_t> words;
  const auto bits = LoadU(hn::Rebind<uint16_t, decltype(words)>(), reinterpret_cast<const uint16_t*>(from));
  return BitCast(hn::ScalableTag<float>(), hn::ShiftLeft<16>(PromoteTo(words, bits)));
#endif
}

HWY_INLINE auto load_widened(const hwy::float16_t* from) {
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::ScalableTag<float> floats;
  const auto bits = LoadU(hn::Rebind<uint16_t, decltype(floats)>(), reinterpret_cast<const uint16_t*>(from));
  const auto wide = PromoteTo(floats, BitCast(hn::Rebind<hwy::float16_t, decltype(floats)>(), bits));
#if HWY_TARGET == HWY_SSE4
  // Without F16C, Highway reads the exponent of infinity and NaN as an ordinary one.
  const auto is_special = Ge(Abs(wide), Set(floats, 65536.0F));
  return Or(wide, IfThenElseZero(is_special, BitCast(floats, Set(hn::ScalableTag<uint32_t>(), 0x7f800000U))));
#else
  return wide;
#endif
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
