// Each format is a function from a block and a position in it to the element there.

#include "cpu/quantized/gguf.h"

#include <array>
#include <bit>
#include <cmath>

#include "cpu/quantized/gguf_codebooks.h"
#include "tensor/half.h"

namespace ortolan::impl::cpu::gguf {
namespace {

using Bytes = const uint8_t*;

int word(Bytes at) { return at[0] | at[1] << 8; }
uint32_t long_word(Bytes at) { return word(at) | static_cast<uint32_t>(word(at + 2)) << 16; }
float half(Bytes at) { return float16_to_float(static_cast<uint16_t>(word(at))); }
float times(float scale, int factor) { return scale * static_cast<float>(factor); }

/// Code `i` of `Bits` bits, where each `Group` bytes give their lowest codes first, then the next, and so on.
template <int Bits, int Group = 1>
int code(Bytes codes, int i) {
  constexpr int kInGroup = Group * 8 / Bits;
  return codes[i / kInGroup * Group + i % Group] >> (i % kInGroup / Group * Bits) & ((1 << Bits) - 1);
}

int five_bits(Bytes codes, int i) { return code<4, 16>(codes + 4, i) | code<1>(codes, i) << 4; }

float q4_0(Bytes b, int i) { return times(half(b), code<4, 16>(b + 2, i) - 8); }
float q4_1(Bytes b, int i) { return times(half(b), code<4, 16>(b + 4, i)) + half(b + 2); }
float q5_0(Bytes b, int i) { return times(half(b), five_bits(b + 2, i) - 16); }
float q5_1(Bytes b, int i) { return times(half(b), five_bits(b + 4, i)) + half(b + 2); }
float q8_0(Bytes b, int i) { return times(half(b), static_cast<int8_t>(b[2 + i])); }
float q8_1(Bytes b, int i) { return times(half(b), static_cast<int8_t>(b[4 + i])); }
float q8_k(Bytes b, int i) { return times(std::bit_cast<float>(long_word(b)), static_cast<int8_t>(b[4 + i])); }
float q1_0(Bytes b, int i) { return code<1>(b + 2, i) != 0 ? half(b) : -half(b); }
float q2_0(Bytes b, int i) { return times(half(b), code<2>(b + 2, i) - 1); }
float tq2_0(Bytes b, int i) { return times(half(b + 64), code<2, 32>(b, i) - 1); }

float tq1_0(Bytes b, int i) {
  static constexpr std::array kPowers{1, 3, 9, 27, 81};
  const auto trit = [](Bytes bytes, int width, int at) {
    return (bytes[at % width] * kPowers[at / width] & 255) * 3 >> 8;
  };
  if (i < 160) return times(half(b + 52), trit(b, 32, i) - 1);
  return times(half(b + 52), (i < 240 ? trit(b + 32, 16, i - 160) : trit(b + 48, 4, i - 240)) - 1);
}

float q2_k(Bytes b, int i) {
  return times(times(half(b + 80), b[i / 16] & 15), code<2, 32>(b + 16, i)) - times(half(b + 82), b[i / 16] >> 4);
}

float q3_k(Bytes b, int i) {
  const int scale = code<4, 8>(b + 96, i / 16) | code<2, 4>(b + 104, i / 16) << 4;
  return times(times(half(b + 108), scale - 32), code<2, 32>(b + 32, i) + 4 * code<1, 32>(b, i) - 4);
}

/// Q4_K and Q5_K have a scale and a minimum of six bits for each 32 codes.
float with_minimum(Bytes b, int i, int value) {
  Bytes at = b + 4 + i / 32;
  const int scale = i < 128 ? at[0] & 63 : (at[4] & 15) | at[-4] >> 6 << 4;
  const int minimum = i < 128 ? at[4] & 63 : at[4] >> 4 | at[0] >> 6 << 4;
  return times(times(half(b), scale), value) - times(half(b + 2), minimum);
}

float q4_k(Bytes b, int i) { return with_minimum(b, i, code<4, 32>(b + 16, i)); }
float q5_k(Bytes b, int i) { return with_minimum(b, i, code<4, 32>(b + 48, i) | code<1, 32>(b + 16, i) << 4); }

float q6_k(Bytes b, int i) {
  const int value = code<4, 64>(b, i) | code<2, 32>(b + 128, i) << 4;
  return times(times(half(b + 208), static_cast<int8_t>(b[192 + i / 16])), value - 32);
}

constexpr std::array kNonLinear{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
/// float4e2m1, doubled.
constexpr std::array kFloat4{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

float iq4_nl(Bytes b, int i) { return times(half(b), kNonLinear[code<4, 16>(b + 2, i)]); }

float iq4_xs(Bytes b, int i) {
  const int scale = code<4>(b + 4, i / 32) | code<2>(b + 2, i / 32) << 4;
  return times(times(half(b), scale - 32), kNonLinear[code<4, 16>(b + 8, i)]);
}

float mxfp4(Bytes b, int i) { return times(std::ldexp(1.0F, b[0] - 128), kFloat4[code<4, 16>(b + 1, i)]); }

float nvfp4(Bytes b, int i) {
  const int scale = b[i / 16] == 127 ? 0 : b[i / 16] & 127;
  const int significand = scale < 8 ? 2 * scale : 8 + scale % 8;
  return times(std::ldexp(static_cast<float>(significand), scale / 8 - 11), kFloat4[code<4, 8>(b + 4, i)]);
}

/// Eight sign bits, of which the last makes their number even.
int with_parity(uint32_t signs) { return static_cast<int>((signs & 127U) | (std::popcount(signs & 127U) & 1U) << 7); }
float with_sign(float magnitude, int signs, int i) { return (signs >> i % 8 & 1) != 0 ? -magnitude : magnitude; }
float half_step_scale(Bytes b, uint32_t steps, float unit) {
  return half(b) * (0.5F + static_cast<float>(steps)) * unit;
}

float iq2_xxs(Bytes b, int i) {
  const int group = 2 + i / 32 * 8;
  const uint32_t extra = long_word(b + group + 4);
  return with_sign(half_step_scale(b, extra >> 28, 0.25F) * kIq2xxs.at(b[group + i / 8 % 4], i % 8),
                   with_parity(extra >> i / 8 % 4 * 7), i);
}

float iq2_xs(Bytes b, int i) {
  const int entry = word(&b[2 + i / 8 * 2]);
  return with_sign(half_step_scale(b, code<4>(b + 66, i / 16), 0.25F) * kIq2xs.at(entry & 511, i % 8),
                   with_parity(entry >> 9), i);
}

float iq2_s(Bytes b, int i) {
  const int entry = b[2 + i / 8] | code<2>(b + 66, i / 8) << 8;
  return with_sign(half_step_scale(b, code<4>(b + 74, i / 16), 0.25F) * kIq2s.at(entry, i % 8), b[34 + i / 8], i);
}

float iq3_xxs(Bytes b, int i) {
  const uint32_t extra = long_word(&b[66 + i / 32 * 4]);
  return with_sign(half_step_scale(b, extra >> 28, 0.5F) * kIq3xxs.at(b[2 + i / 4], i % 4),
                   with_parity(extra >> i / 8 % 4 * 7), i);
}

float iq3_s(Bytes b, int i) {
  const int entry = b[2 + i / 4] | code<1>(b + 66, i / 4) << 8;
  return with_sign(times(half(b), 1 + 2 * code<4>(b + 106, i / 32)) * kIq3s.at(entry, i % 4), b[74 + i / 8], i);
}

float shifted_trit(int entry, int i, bool down) { return kIq1s.at(entry, i % 8) + (down ? -0.125F : 0.125F); }

float iq1_s(Bytes b, int i) {
  const int high = word(&b[34 + i / 32 * 2]);
  const int entry = b[2 + i / 8] | (high >> i / 8 % 4 * 3 & 7) << 8;
  return times(half(b), 2 * (high >> 12 & 7) + 1) * shifted_trit(entry, i, high >> 15 != 0);
}

float iq1_m(Bytes b, int i) {
  const auto scale = static_cast<uint16_t>(b[49] >> 4 | (b[51] & 0xf0) | b[53] >> 4 << 8 | b[55] >> 4 << 12);
  const int steps = word(&b[48 + i / 64 * 2]) >> i / 16 % 4 * 3 & 7;
  const int high = code<4>(b + 32, i / 8);
  return times(float16_to_float(scale), 2 * steps + 1) * shifted_trit(b[i / 8] | (high & 7) << 8, i, high >= 8);
}

template <int Elements, float (*Element)(Bytes, int)>
constexpr Format format(std::string_view name, int bytes) {
  return {name, Elements, bytes, [](Bytes block, float* elements) {
            for (int i = 0; i < Elements; ++i) elements[i] = Element(block, i);
          }};
}

constexpr std::array kFormats{
    format<32, q4_0>("gguf:q4_0", 18),        format<32, q4_1>("gguf:q4_1", 20),
    format<32, q5_0>("gguf:q5_0", 22),        format<32, q5_1>("gguf:q5_1", 24),
    format<32, q8_0>("gguf:q8_0", 34),        format<32, q8_1>("gguf:q8_1", 36),
    format<256, q2_k>("gguf:q2_k", 84),       format<256, q3_k>("gguf:q3_k", 110),
    format<256, q4_k>("gguf:q4_k", 144),      format<256, q5_k>("gguf:q5_k", 176),
    format<256, q6_k>("gguf:q6_k", 210),      format<256, q8_k>("gguf:q8_k", 292),
    format<256, iq2_xxs>("gguf:iq2_xxs", 66), format<256, iq2_xs>("gguf:iq2_xs", 74),
    format<256, iq3_xxs>("gguf:iq3_xxs", 98), format<256, iq1_s>("gguf:iq1_s", 50),
    format<32, iq4_nl>("gguf:iq4_nl", 18),    format<256, iq3_s>("gguf:iq3_s", 110),
    format<256, iq2_s>("gguf:iq2_s", 82),     format<256, iq4_xs>("gguf:iq4_xs", 136),
    format<256, iq1_m>("gguf:iq1_m", 56),     format<256, tq1_0>("gguf:tq1_0", 54),
    format<256, tq2_0>("gguf:tq2_0", 66),     format<32, mxfp4>("gguf:mxfp4", 17),
    format<64, nvfp4>("gguf:nvfp4", 36),      format<128, q1_0>("gguf:q1_0", 18),
    format<64, q2_0>("gguf:q2_0", 18),
};

}  // namespace

std::span<const Format> formats() { return kFormats; }

}  // namespace ortolan::impl::cpu::gguf
