#pragma once

#include <cstddef>

/// The inputs of Int8Linear, Int8Conv and ChannelsLastInt8Conv, which begin as those of QLinearConv. They compute
///
///     y = program((x - x_zero) * (weight - weight_zero) * (x_scale * weight_scale) + bias, operands...)
///
/// An int32 bias is added before the scales instead. Where `y_scale` is given, `y` is quantized. Where the residual is
/// given too, both are dequantized and added, and the result is their sum, quantized by the last two parameters.
/// The weight's parameters may have an element for each output channel; all others have one.
namespace ortolan::impl::cpu::int8_input {

inline constexpr std::size_t kX = 0, kXScale = 1, kXZero = 2;
inline constexpr std::size_t kWeight = 3, kWeightScale = 4, kWeightZero = 5;
inline constexpr std::size_t kYScale = 6, kYZero = 7;
inline constexpr std::size_t kBias = 8;
inline constexpr std::size_t kResidual = 9, kResidualScale = 10, kResidualZero = 11, kSumScale = 12, kSumZero = 13;
inline constexpr std::size_t kFirstOperand = 14;

}  // namespace ortolan::impl::cpu::int8_input
