#include "compute/convert/narrow.h"

#include <array>
#include <limits>

#include "base/once.h"

namespace ortolan::impl::compute {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr int kScaleBias = 127;
constexpr uint8_t kScaleNan = 0xff;

float decode_scale(int code) { return code == kScaleNan ? kNan : std::ldexp(1.0F, code - kScaleBias); }

template <ElementType Type>
const float* table_of() {
  const auto& numbers = once([] {
    std::array<float, 256> table{};
    for (int code = 0; code < std::ssize(table); ++code) {
      table[code] = Type == ElementType::Float8E8M0 ? decode_scale(code) : float_format(Type).decode(code);
    }
    return table;
  });
  return numbers.data();
}

}  // namespace

float FloatFormat::decode(uint32_t code) const {
  const uint32_t magnitude = code & (sign_bit() - 1);
  const float sign = (code & sign_bit()) != 0 ? -1.0F : 1.0F;
  if (specials == Specials::NegativeZero && sign < 0 && magnitude == 0) return kNan;
  if (magnitude > largest()) {
    const bool infinite = specials == Specials::Ieee && magnitude == largest() + 1;
    return std::copysign(infinite ? std::numeric_limits<float>::infinity() : kNan, sign);
  }
  const int exponent = std::max(static_cast<int>(magnitude >> mantissa_bits), 1);
  const uint32_t significand = magnitude - (static_cast<uint32_t>(exponent - 1) << mantissa_bits);
  return sign * std::ldexp(static_cast<float>(significand), exponent - bias - mantissa_bits);
}

uint8_t encode_scale(float number, ScaleRounding rounding, bool saturate) {
  if (std::isnan(number)) return kScaleNan;
  const float magnitude = std::abs(number);
  if (magnitude < 0x1p-127F) return saturate ? 0 : kScaleNan;
  if (magnitude > 0x1p127F) return saturate ? kScaleNan - 1 : kScaleNan;
  int exponent = 0;
  const float fraction = std::frexp(magnitude, &exponent);
  const bool up =
      rounding == ScaleRounding::Up ? fraction > 0.5F : rounding == ScaleRounding::Nearest && fraction >= 0.75F;
  return static_cast<uint8_t>(exponent - (up ? 0 : 1) + kScaleBias);
}

const float* decoding_table(ElementType type) {
  using enum ElementType;
  switch (type) {
    case Float8E4M3FN: return table_of<Float8E4M3FN>();
    case Float8E4M3FNUZ: return table_of<Float8E4M3FNUZ>();
    case Float8E5M2: return table_of<Float8E5M2>();
    case Float8E5M2FNUZ: return table_of<Float8E5M2FNUZ>();
    case Float8E8M0: return table_of<Float8E8M0>();
    case Float6E2M3: return table_of<Float6E2M3>();
    case Float6E3M2: return table_of<Float6E3M2>();
    default: return table_of<Float4E2M1>();
  }
}

}  // namespace ortolan::impl::compute
