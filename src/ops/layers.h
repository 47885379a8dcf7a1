#pragma once

#include "ops/definition.h"

namespace ortolan::impl::ops {

namespace layer {
enum Input : uint8_t { X, Weight, Bias };
}

inline constexpr OperatorName kLinear = internal("Linear");
inline constexpr OperatorName kBlockLinear = internal("BlockLinear");
inline constexpr OperatorName kInt8Linear = internal("Int8Linear");
inline constexpr OperatorName kInt8Conv = internal("Int8Conv");

/// Convolutions of images that have their channels last, with an epilogue. The weight and the attributes stay as ONNX
/// has them.
inline constexpr OperatorName kChannelsLastConv = internal("ChannelsLastConv");
inline constexpr OperatorName kChannelsLastConvTranspose = internal("ChannelsLastConvTranspose");
inline constexpr OperatorName kChannelsLastInt8Conv = internal("ChannelsLastInt8Conv");
/// A flag of ChannelsLastConv: equal windows must give equal sums, which rules out Winograd's algorithm.
inline constexpr const char* kExactAttribute = "exact";

}  // namespace ortolan::impl::ops

/// The inputs of Int8Linear, Int8Conv and ChannelsLastInt8Conv, which begin as those of QLinearConv. They compute
///
///     y = program((x - x_zero) * (weight - weight_zero) * (x_scale * weight_scale) + bias, operands...)
///
/// An int32 bias is added before the scales instead. Where `y_scale` is given, `y` is quantized. Where the residual is
/// given too, both are dequantized and added, and the result is their sum, quantized by the last two parameters.
/// The weight's parameters may have an element for each output channel; all others have one.
namespace ortolan::impl::ops::int8_input {

inline constexpr std::size_t kX = 0, kXScale = 1, kXZero = 2;
inline constexpr std::size_t kWeight = 3, kWeightScale = 4, kWeightZero = 5;
inline constexpr std::size_t kYScale = 6, kYZero = 7;
inline constexpr std::size_t kBias = 8;
inline constexpr std::size_t kResidual = 9, kResidualScale = 10, kResidualZero = 11, kSumScale = 12, kSumZero = 13;
inline constexpr std::size_t kFirstOperand = 14;

}  // namespace ortolan::impl::ops::int8_input
