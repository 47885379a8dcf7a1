#include "compute/int8/quantize.h"

#include "compute/simd.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/int8/quantize.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/int8/quantize-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {

HWY_FLATTEN void quantize(const float* from, int64_t count, const Quantization& quantization, uint8_t* to) {
  const ByteCodec::Floats d;
  const ByteCodec codec(quantization);
  const auto scale = hn::Set(d, quantization.scale);
  codec.store([=](auto at) HWY_ATTR { return hn::Div(at.load(from), scale); }, to, count);
}

void dequantize(const uint8_t* from, int64_t count, const Quantization& quantization, float* to) {
  const ByteCodec::Floats d;
  const ByteCodec codec(quantization);
  const auto scale = hn::Set(d, quantization.scale);
  for_each_vector(d, 0, count, [&](auto at) HWY_ATTR { at.store(hn::Mul(codec.load(from, at), scale), to); });
}

Range range_with_zero(const float* numbers, int64_t count) {
  const ByteCodec::Floats d;
  struct Bounds {
    ByteCodec::Steps low, high;
  };
  const auto merge = [](Bounds a, Bounds b)
                         HWY_ATTR { return Bounds{at_most(a.low, b.low), at_least(a.high, b.high)}; };
  const Bounds bounds = fold_vectors(
      d, 0, count, Bounds{hn::Zero(d), hn::Zero(d)},
      [&](Bounds so_far, auto at) HWY_ATTR { return merge(so_far, {at.load(numbers), at.load(numbers)}); }, merge);
  return {min_of_lanes(bounds.low), max_of_lanes(bounds.high)};
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void quantize(const float* from, int64_t count, const Quantization& quantization, uint8_t* to) {
  ORTOLAN_SIMD(quantize)(from, count, quantization, to);
}

void dequantize(const uint8_t* from, int64_t count, const Quantization& quantization, float* to) {
  ORTOLAN_SIMD(dequantize)(from, count, quantization, to);
}

Range range_with_zero(const float* numbers, int64_t count) { return ORTOLAN_SIMD(range_with_zero)(numbers, count); }

}  // namespace ortolan::impl::compute
#endif
