#pragma once

#include <algorithm>
#include <bit>
#include <cmath>

#include "tensor/element_type.h"

namespace ortolan::impl::compute {

// Single elements of the types that C++ lacks. compute/convert/convert.h has whole tensors.

/// A signed floating-point format that is narrower than float32, described by its fields.
struct FloatFormat {
  /// Which codes are not numbers.
  enum class Specials : uint8_t {
    Ieee,          ///< The highest exponent holds infinity and NaN.
    HighestCode,   ///< The highest magnitude is NaN.
    NegativeZero,  ///< The code of -0 is the only NaN.
    None,
  };

  int exponent_bits;
  int mantissa_bits;
  int bias;
  Specials specials;

  constexpr uint32_t sign_bit() const { return 1U << (exponent_bits + mantissa_bits); }
  /// The code of the largest finite number.
  constexpr uint32_t largest() const {
    if (specials == Specials::Ieee) return sign_bit() - (1U << mantissa_bits) - 1;
    return sign_bit() - (specials == Specials::HighestCode ? 2 : 1);
  }

  /// Exact. Bits above the format's own are ignored.
  float decode(uint32_t code) const;
  /// Rounds to nearest even. A number out of range becomes the largest if `saturate` is set, and otherwise infinity,
  /// NaN or the largest: the first that the format has. A format without NaN gives its largest number for it.
  uint32_t encode(float number, bool saturate) const;

 private:
  uint32_t round_magnitude(uint32_t bits) const;
};

/// The floats that have a `FloatFormat`: all narrow ones but float8e8m0, which has neither sign nor zero.
inline constexpr TypeSet kNarrowFloats = kHalfFloats | kFloat8s | kSubByteFloats;

constexpr FloatFormat float_format(ElementType type) {
  using enum FloatFormat::Specials;
  switch (type) {
    case ElementType::Float16: return {5, 10, 15, Ieee};
    case ElementType::BFloat16: return {8, 7, 127, Ieee};
    case ElementType::Float8E4M3FN: return {4, 3, 7, HighestCode};
    case ElementType::Float8E4M3FNUZ: return {4, 3, 8, NegativeZero};
    case ElementType::Float8E5M2: return {5, 2, 15, Ieee};
    case ElementType::Float8E5M2FNUZ: return {5, 2, 16, NegativeZero};
    case ElementType::Float6E2M3: return {2, 3, 1, None};
    case ElementType::Float6E3M2: return {3, 2, 3, None};
    default: return {2, 1, 1, None};
  }
}

/// How a number becomes a power of two, in the order of Cast's `round_mode`.
enum class ScaleRounding : uint8_t { Up, Down, Nearest };

/// To float8e8m0, ignoring the sign. A number out of range, as 0 is, becomes NaN unless `saturate` is set.
uint8_t encode_scale(float number, ScaleRounding rounding, bool saturate);

/// The value of each byte as an element of a float type of 8 bits or fewer, float8e8m0 included.
const float* decoding_table(ElementType type);

/// The integer in the low `bits` bits of a byte.
constexpr int32_t decode_integer(uint8_t code, int bits, bool is_signed) {
  const int32_t sign = is_signed ? 1 << (bits - 1) : 0;
  return ((code & ((1 << bits) - 1)) ^ sign) - sign;
}

/// The code of a float32's magnitude, given as its bits, in a format whose exponent has no upper limit.
inline uint32_t FloatFormat::round_magnitude(uint32_t bits) const {
  const int exponent = std::max(static_cast<int>(bits >> 23), 1);
  const int own_exponent = exponent - 127 + bias;
  const uint32_t significand = bits - (static_cast<uint32_t>(exponent - 1) << 23);
  const int dropped = std::min(23 - mantissa_bits + std::max(1 - own_exponent, 0), 25);
  const uint32_t rounded = (significand + (1U << (dropped - 1)) - 1 + (significand >> dropped & 1)) >> dropped;
  return (static_cast<uint32_t>(std::max(own_exponent - 1, 0)) << mantissa_bits) + rounded;
}

inline uint32_t FloatFormat::encode(float number, bool saturate) const {
  const auto bits = std::bit_cast<uint32_t>(number);
  const uint32_t sign = bits >> 31 != 0 ? sign_bit() : 0;
  if (std::isnan(number)) {
    if (specials == Specials::None) return largest();
    return sign | (largest() + 1) | (specials == Specials::Ieee ? 1U << (mantissa_bits - 1) : 0);
  }
  // The code after the largest is infinity or NaN in every format that has either.
  const uint32_t limit = largest() + (saturate || specials == Specials::None ? 0 : 1);
  const uint32_t magnitude = std::min(round_magnitude(bits & 0x7fffffffU), limit);
  return magnitude == 0 && specials == Specials::NegativeZero ? 0 : sign | magnitude;
}

}  // namespace ortolan::impl::compute
