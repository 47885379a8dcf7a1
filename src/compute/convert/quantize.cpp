#include "compute/convert/quantize.h"

#include <algorithm>
#include <cmath>

#include "compute/simd.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/convert/quantize.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/convert/quantize-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {

namespace {

/// One for each float.
using Shorts = hn::Rebind<uint16_t, ByteCodec::Floats>;

/// From `Size` entries. A shuffle reaches 16 of them, and the upper bits of each byte choose among the shuffles.
template <int Size, class V>
HWY_INLINE V entries_for(V bytes, const uint8_t* table) {
  const hn::DFromV<V> d;
  if constexpr (Size == 16) {
    return hn::TableLookupBytes(hn::LoadDup128(d, table), hn::And(bytes, hn::Set(d, 15)));
  } else {
    return hn::IfThenElse(hn::TestBit(bytes, hn::Set(d, Size / 2)), entries_for<Size / 2>(bytes, table + Size / 2),
                          entries_for<Size / 2>(bytes, table));
  }
}

}  // namespace

void look_up(const uint8_t* from, int64_t count, const uint8_t* table, uint8_t* to) {
  for_each_vector(hn::ScalableTag<uint8_t>(), 0, count,
                  [=](auto at) HWY_ATTR { at.store(entries_for<kByteCount>(at.load(from), table), to); });
}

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

void quantize_shorts(const float* from, int64_t count, const Quantization& quantization, uint16_t* to) {
  const ByteCodec::Floats d;
  const hn::RebindToSigned<ByteCodec::Floats> words;
  const int32_t lowest = quantization.type == ElementType::Int16 ? INT16_MIN : 0;
  const auto scale = hn::Set(d, quantization.scale);
  const auto low = hn::Set(d, static_cast<float>(lowest - quantization.zero_point));
  const auto high = hn::Add(low, hn::Set(d, UINT16_MAX));
  const auto from_lowest = hn::Set(words, quantization.zero_point - lowest);
  const auto signs = hn::Set(Shorts(), static_cast<uint16_t>(lowest));
  for_each_vector(Shorts(), 0, count, [=](auto at) HWY_ATTR {
    const auto steps = hn::Div(at.as(d).load(from), scale);
    const auto rounded = hn::NearestInt(hn::Min(hn::IfThenElse(hn::Gt(steps, low), steps, low), high));
    at.store(hn::Xor(hn::DemoteTo(Shorts(), hn::Add(rounded, from_lowest)), signs), to);
  });
}

void dequantize_shorts(const uint16_t* from, int64_t count, const Quantization& quantization, float* to) {
  const ByteCodec::Floats d;
  const hn::RebindToSigned<ByteCodec::Floats> words;
  const int32_t lowest = quantization.type == ElementType::Int16 ? INT16_MIN : 0;
  const auto scale = hn::Set(d, quantization.scale);
  const auto low = hn::Set(words, lowest - quantization.zero_point);
  const auto signs = hn::Set(Shorts(), static_cast<uint16_t>(lowest));
  for_each_vector(Shorts(), 0, count, [=](auto at) HWY_ATTR {
    const auto steps = hn::Add(hn::PromoteTo(words, hn::Xor(at.load(from), signs)), low);
    at.as(d).store(hn::Mul(hn::ConvertTo(d, steps), scale), to);
  });
}

template <bool kMultiplies>
HWY_FLATTEN void combine(QuantizedBytes a, QuantizedBytes b, int64_t count, const Quantization& quantization,
                         uint8_t* to) {
  const ByteCodec::Floats d;
  const ByteCodec a_codec(a.quantization);
  const ByteCodec b_codec(b.quantization);
  const auto scale = hn::Set(d, quantization.scale);
  const auto steps = [&](auto at) HWY_ATTR {
    const auto x = hn::Mul(a_codec.load(a.bytes, at), hn::Set(d, a.quantization.scale));
    const auto y = hn::Mul(b_codec.load(b.bytes, at), hn::Set(d, b.quantization.scale));
    return hn::Div(kMultiplies ? hn::Mul(x, y) : hn::Add(x, y), scale);
  };
  ByteCodec(quantization).store(steps, to, count);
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

void quantize(const float* from, int64_t count, const Quantization& quantization, uint16_t* to) {
  ORTOLAN_SIMD(quantize_shorts)(from, count, quantization, to);
}

void dequantize(const uint16_t* from, int64_t count, const Quantization& quantization, float* to) {
  ORTOLAN_SIMD(dequantize_shorts)(from, count, quantization, to);
}

void combine(const QuantizedBytes& a, const QuantizedBytes& b, bool multiplies, int64_t count,
             const Quantization& quantization, uint8_t* to) {
  (multiplies ? ORTOLAN_SIMD(combine<true>) : ORTOLAN_SIMD(combine<false>))(a, b, count, quantization, to);
}

void look_up(const uint8_t* from, int64_t count, const uint8_t* table, uint8_t* to) {
  ORTOLAN_SIMD(look_up)(from, count, table, to);
}

Quantization Range::quantization() const {
  const float scale = high == low ? 1 : (high - low) / 255;
  return {ElementType::UInt8, scale,
          static_cast<int32_t>(std::nearbyint(std::min(255.0F, std::max(0.0F, -low / scale))))};
}

Range range_with_zero(const float* numbers, int64_t count) { return ORTOLAN_SIMD(range_with_zero)(numbers, count); }

}  // namespace ortolan::impl::compute
#endif
