#pragma once

#include "tensor/element_type.h"

namespace ortolan::impl::compute {

inline constexpr TypeSet kBytes = TypeSet(ElementType::Int8) | ElementType::UInt8;

inline constexpr TypeSet kShorts = TypeSet(ElementType::Int16) | ElementType::UInt16;

/// How bytes stand for the numbers `(byte - zero_point) * scale`.
struct Quantization {
  /// int8 or uint8; or, where a routine says so, int16 or uint16.
  ElementType type = ElementType::UInt8;
  float scale = 1;
  int32_t zero_point = 0;

  int32_t lowest() const { return type == ElementType::Int8 ? -128 : 0; }
  int32_t highest() const { return lowest() + 255; }
  bool operator==(const Quantization&) const = default;
};

/// Divides by the scale, rounds to nearest even and saturates. NaN gives the lowest byte.
void quantize(const float* from, int64_t count, const Quantization& quantization, uint8_t* to);
void dequantize(const uint8_t* from, int64_t count, const Quantization& quantization, float* to);
/// The same for 16 bits.
void quantize(const float* from, int64_t count, const Quantization& quantization, uint16_t* to);
void dequantize(const uint16_t* from, int64_t count, const Quantization& quantization, float* to);

struct QuantizedBytes {
  const uint8_t* bytes;
  Quantization quantization;
};

/// Dequantizes both, adds or multiplies them, and quantizes the result, in one pass and with the same bits.
void combine(const QuantizedBytes& a, const QuantizedBytes& b, bool multiplies, int64_t count,
             const Quantization& quantization, uint8_t* to);

inline constexpr int64_t kByteCount = 256;

/// `to[i] = table[from[i]]`, where `to` may be `from`.
void look_up(const uint8_t* from, int64_t count, const uint8_t* table, uint8_t* to);

struct Range {
  float low = 0;
  float high = 0;

  /// In uint8, as DynamicQuantizeLinear spreads it.
  Quantization quantization() const;
};

/// The smallest range that holds 0 and each number that is not NaN.
Range range_with_zero(const float* numbers, int64_t count);

}  // namespace ortolan::impl::compute
