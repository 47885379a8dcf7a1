#pragma once

#include <bit>
#include <cstdint>

namespace ortolan::impl {

// Scalar widening of the 16-bit floats, which is exact. compute/convert/convert.h has whole arrays and narrowing.

inline float bfloat16_to_float(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

inline float float16_to_float(std::uint16_t bits) {
  const std::uint32_t magnitude = bits & 0x7fffU;
  std::uint32_t wide = (magnitude << 13) + ((127U - 15U) << 23);
  if (magnitude >= 0x7c00U) wide |= 0x7f800000U;
  if (magnitude < 0x0400U) wide = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>(wide | (bits & 0x8000U) << 16);
}

}  // namespace ortolan::impl
