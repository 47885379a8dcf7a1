#include "compute/convert/vector.h"

#include <algorithm>
#include <cmath>

#include "compute/convert/number.h"
#include "compute/simd.h"
#define HWY_TARGET_INCLUDE "compute/convert/vector.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloat;
constexpr hn::RebindToSigned<decltype(kFloat)> kWide;
constexpr hn::Rebind<uint16_t, decltype(kFloat)> kHalf;
constexpr hn::ScalableTag<double> kDouble;
/// One for each float64.
constexpr hn::Rebind<int32_t, decltype(kDouble)> kFewWide;
using Floats = hn::Vec<decltype(kFloat)>;
using Integers = hn::Vec<decltype(kWide)>;
using Bytes = hn::Vec<hn::Rebind<uint8_t, decltype(kFloat)>>;
using Halves = hn::Vec<decltype(kHalf)>;
using Doubles = hn::Vec<decltype(kDouble)>;
using FewBytes = hn::Vec<hn::Rebind<uint8_t, decltype(kDouble)>>;

constexpr int32_t kMagnitude = 0x7fffffff;
constexpr int32_t kInfinity = 0x7f800000;

/// Stores `Change(vector, arguments...)` for each vector of `from`. The last few elements go through a padded copy.
template <auto Change, class From, class To, class... Arguments>
HWY_INLINE void map(const From* from, To* to, int64_t count, Arguments... arguments) {
  using Widest = hn::ScalableTag<std::conditional_t<sizeof(From) == 8 || sizeof(To) == 8, double, float>>;
  constexpr int64_t kLanes = hn::MaxLanes(Widest());
  const hn::Rebind<From, Widest> in;
  const hn::Rebind<To, Widest> out;
  int64_t i = 0;
#pragma GCC unroll 2
  for (; i + kLanes <= count; i += kLanes) hn::StoreU(Change(hn::LoadU(in, from + i), arguments...), out, to + i);
  if (i == count) return;
  From rest[kLanes] = {};
  To results[kLanes];
  std::copy(from + i, from + count, rest);
  hn::StoreU(Change(hn::LoadU(in, rest), arguments...), out, results);
  std::copy_n(results, count - i, to + i);
}

HWY_INLINE Integers splat(int32_t bits) { return hn::Set(kWide, bits); }

#if HWY_TARGET == HWY_SSE4

// Without F16C, Highway's own conversions mishandle infinity, NaN and rounding.
constexpr int32_t kRebias = (127 - 15) << 23;

HWY_INLINE Floats from_float16(Halves halves) {
  const Integers code = hn::PromoteTo(kWide, halves);
  const Integers magnitude = code & splat(0x7fff);
  const Integers subnormal = hn::BitCast(kWide, hn::ConvertTo(kFloat, magnitude) * hn::Set(kFloat, 0x1p-24F));
  Integers bits = hn::ShiftLeft<13>(magnitude) + splat(kRebias);
  bits = hn::IfThenElse(magnitude < splat(0x0400), subnormal, bits);
  bits = bits | hn::IfThenElseZero(magnitude > splat(0x7bff), splat(kInfinity));
  bits = bits | hn::IfThenElseZero(magnitude > splat(0x7c00), splat(0x00400000));
  return hn::BitCast(kFloat, bits | hn::ShiftLeft<16>(code ^ magnitude));
}

HWY_INLINE Halves to_float16(Floats numbers) {
  const Integers bits = hn::BitCast(kWide, numbers);
  const Integers magnitude = bits & splat(kMagnitude);
  const Integers kept = hn::ShiftRight<13>(magnitude);
  const Integers normal = hn::ShiftRight<13>(magnitude - splat(kRebias - 0xfff) + (kept & splat(1)));
  // Adding 0.5 leaves float16's subnormal steps as the last places of the sum, rounded to nearest even.
  const Floats half = hn::Set(kFloat, 0.5F);
  const Integers subnormal = hn::BitCast(kWide, hn::Abs(numbers) + half) - hn::BitCast(kWide, half);
  Integers code = hn::IfThenElse(magnitude < splat(kRebias + (1 << 23)), subnormal, hn::Min(normal, splat(0x7c00)));
  code = hn::IfThenElse(magnitude > splat(kInfinity), (kept & splat(0x03ff)) | splat(0x7e00), code);
  return hn::DemoteTo(kHalf, code | (hn::ShiftRight<16>(bits) & splat(0x8000)));
}

#else

constexpr hn::Rebind<hwy::float16_t, decltype(kFloat)> kFloat16;

HWY_INLINE Floats from_float16(Halves halves) { return hn::PromoteTo(kFloat, hn::BitCast(kFloat16, halves)); }
HWY_INLINE Halves to_float16(Floats numbers) { return hn::BitCast(kHalf, hn::DemoteTo(kFloat16, numbers)); }

#endif

HWY_INLINE Floats from_bfloat16(Halves halves) {
  return hn::BitCast(kFloat, hn::ShiftLeft<16>(hn::PromoteTo(kWide, halves)));
}

HWY_INLINE Halves to_bfloat16(Floats numbers) {
  const Integers bits = hn::BitCast(kWide, numbers);
  const Integers rounded = bits + splat(0x7fff) + (hn::ShiftRight<16>(bits) & splat(1));
  const Integers chosen =
      hn::IfThenElse((bits & splat(kMagnitude)) > splat(kInfinity), bits | splat(0x00400000), rounded);
  return hn::DemoteTo(kHalf, hn::ShiftRight<16>(chosen) & splat(0xffff));
}

HWY_INLINE Integers truncate(Floats numbers, int32_t low, int32_t high) {
  const Integers saturated = hn::ConvertTo(kWide, hn::IfThenZeroElse(hn::IsNaN(numbers), numbers));
  return hn::Min(hn::Max(saturated, splat(low)), splat(high));
}

HWY_INLINE Bytes truncate_to_byte(Floats numbers) {
  return hn::U8FromU32(hn::BitCast(hn::RebindToUnsigned<decltype(kFloat)>(), truncate(numbers, 0, UINT8_MAX)));
}

HWY_INLINE Floats from_bool(Bytes flags) {
  return hn::ConvertTo(kFloat, hn::Min(hn::PromoteTo(kWide, flags), splat(1)));
}

HWY_INLINE auto truncate_doubles(Doubles numbers) {
  return hn::DemoteTo(kFewWide, hn::IfThenZeroElse(hn::IsNaN(numbers), numbers));
}

HWY_INLINE FewBytes truncate_doubles_to_bytes(Doubles numbers) {
  const auto bounded = hn::Min(hn::Max(truncate_doubles(numbers), hn::Zero(kFewWide)), hn::Set(kFewWide, UINT8_MAX));
  return hn::U8FromU32(hn::BitCast(hn::RebindToUnsigned<decltype(kFewWide)>(), bounded));
}

HWY_INLINE Doubles from_int64(hn::Vec<hn::ScalableTag<int64_t>> integers) {
  return hn::ConvertTo(hn::ScalableTag<double>(), integers);
}

template <class To>
HWY_INLINE auto widen_bytes(FewBytes bytes) {
  return hn::PromoteTo(hn::ScalableTag<To>(), hn::PromoteTo(kFewWide, bytes));
}

/// For the conversions that C++ defines as Cast does. The compiler vectorises them for this target.
template <class From, class To>
void convert_plainly(const From* __restrict from, To* __restrict to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] = static_cast<To>(from[i]);
}

void bools_to_floats(const uint8_t* from, float* to, int64_t count) { map<from_bool>(from, to, count); }
void floats_to_bytes(const float* from, uint8_t* to, int64_t count) { map<truncate_to_byte>(from, to, count); }
void doubles_to_int32(const double* from, int32_t* to, int64_t count) { map<truncate_doubles>(from, to, count); }
void doubles_to_bytes(const double* from, uint8_t* to, int64_t count) {
  map<truncate_doubles_to_bytes>(from, to, count);
}
void int64_to_doubles(const int64_t* from, double* to, int64_t count) { map<from_int64>(from, to, count); }
template <class To>
void bytes_to(const uint8_t* from, To* to, int64_t count) {
  map<widen_bytes<To>>(from, to, count);
}

/// Few targets convert to 64 bits in vectors, and none saturates as Cast does. But nearly all numbers fit 32 bits.
template <class From>
void truncate_to_int64(const From* __restrict from, int64_t* __restrict to, int64_t count) {
  constexpr int64_t kBlock = 256;
  constexpr From kBeyond = 0x1p31;
  using Count = std::conditional_t<sizeof(From) == 4, int32_t, int64_t>;
  for (; count > 0; from += kBlock, to += kBlock, count -= kBlock) {
    const int64_t size = std::min(count, kBlock);
    Count inside = 0;
    for (int64_t i = 0; i < size; ++i) inside += Count{std::abs(from[i]) < kBeyond};
    if (inside == size) {
      for (int64_t i = 0; i < size; ++i) to[i] = static_cast<int32_t>(from[i]);
    } else {
      for (int64_t i = 0; i < size; ++i) to[i] = convert_number<int64_t>(from[i]);
    }
  }
}

void bytes_to_flags(const uint8_t* __restrict from, uint8_t* __restrict to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] = std::min<uint8_t>(from[i], 1);
}

constexpr int pair_of(ElementType from, ElementType to) {
  return static_cast<int>(from) * kElementTypeCount + static_cast<int>(to);
}

}  // namespace

void widen_float16(const uint16_t* from, float* to, int64_t count) { map<from_float16>(from, to, count); }
void narrow_to_float16(const float* from, uint16_t* to, int64_t count) { map<to_float16>(from, to, count); }
void widen_bfloat16(const uint16_t* from, float* to, int64_t count) { map<from_bfloat16>(from, to, count); }
void narrow_to_bfloat16(const float* from, uint16_t* to, int64_t count) { map<to_bfloat16>(from, to, count); }

void truncate_to_int32(const float* from, int32_t* to, int64_t count, int32_t low, int32_t high) {
  map<truncate>(from, to, count, low, high);
}

bool try_common_conversion(ElementType from_type, const void* from, ElementType to_type, void* to, int64_t count) {
  const auto run = [=]<class From, class To>(void (*routine)(const From*, To*, int64_t)) {
    routine(static_cast<const From*>(from), static_cast<To*>(to), count);
    return true;
  };
  using enum ElementType;
  switch (pair_of(from_type, to_type)) {
    case pair_of(Bool, Float32): return run(bools_to_floats);
    case pair_of(UInt8, Float32): return run(convert_plainly<uint8_t, float>);
    case pair_of(Int8, Float32): return run(convert_plainly<int8_t, float>);
    case pair_of(UInt16, Float32): return run(convert_plainly<uint16_t, float>);
    case pair_of(Int16, Float32): return run(convert_plainly<int16_t, float>);
    case pair_of(Int32, Float32): return run(convert_plainly<int32_t, float>);
    case pair_of(Float64, Float32): return run(convert_plainly<double, float>);
    case pair_of(Float32, Float64): return run(convert_plainly<float, double>);
    case pair_of(Float32, Float16): return run(narrow_to_float16);
    case pair_of(Float32, BFloat16): return run(narrow_to_bfloat16);
    case pair_of(Float32, UInt8): return run(floats_to_bytes);
    case pair_of(Float32, Int64): return run(truncate_to_int64<float>);
    case pair_of(Float64, Int64): return run(truncate_to_int64<double>);
    case pair_of(Float64, Int32): return run(doubles_to_int32);
    case pair_of(Float64, UInt8): return run(doubles_to_bytes);
    case pair_of(UInt8, Float64): return run(bytes_to<double>);
    case pair_of(UInt8, Int32): return run(convert_plainly<uint8_t, int32_t>);
    case pair_of(UInt8, Int64): return run(bytes_to<int64_t>);
    case pair_of(UInt8, Bool):
    case pair_of(Int8, Bool):
    case pair_of(Bool, UInt8):
    case pair_of(Bool, Int8): return run(bytes_to_flags);
    case pair_of(Float32, Bool): return run(convert_plainly<float, bool>);
    case pair_of(Int64, Float64): return run(int64_to_doubles);
    case pair_of(Int64, Int32): return run(convert_plainly<int64_t, int32_t>);
    case pair_of(Int32, Int64): return run(convert_plainly<int32_t, int64_t>);
    default: return false;
  }
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void widen_float16(const uint16_t* from, float* to, int64_t count) { ORTOLAN_SIMD(widen_float16)(from, to, count); }
void narrow_to_float16(const float* from, uint16_t* to, int64_t count) {
  ORTOLAN_SIMD(narrow_to_float16)(from, to, count);
}
void widen_bfloat16(const uint16_t* from, float* to, int64_t count) { ORTOLAN_SIMD(widen_bfloat16)(from, to, count); }
void narrow_to_bfloat16(const float* from, uint16_t* to, int64_t count) {
  ORTOLAN_SIMD(narrow_to_bfloat16)(from, to, count);
}
void truncate_to_int32(const float* from, int32_t* to, int64_t count, int32_t low, int32_t high) {
  ORTOLAN_SIMD(truncate_to_int32)(from, to, count, low, high);
}
bool try_common_conversion(ElementType from_type, const void* from, ElementType to_type, void* to, int64_t count) {
  return ORTOLAN_SIMD(try_common_conversion)(from_type, from, to_type, to, count);
}

}  // namespace ortolan::impl::compute
#endif
