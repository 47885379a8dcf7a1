#pragma once

#include <array>
#include <string>

#include "ops/definition.h"

// The internal operators that apply weights. A layer computes
//
//     y = program((X - XZero) * XScale @ (Weight - WeightZero) * WeightScale + Bias, operands...)
//
// as far as it has those inputs, where `@` is a matrix product or a convolution. The program's operands (program.h) are
// the node's last inputs.
namespace ortolan::impl::ops {
namespace layer {

enum Input : uint8_t {
  X,
  Weight,
  /// One for each output channel. If it is int32, it is added before the scales.
  Bias,
  /// One, one for each output channel, or one for each block of weights.
  WeightScale,
  WeightZero,
  /// With it, X is bytes. This and all further scales and zero points have one element.
  XScale,
  XZero,
  /// With it, `y` is quantized.
  YScale,
  YZero,
  /// With it, both it and `y` are dequantized and added, and the result is their sum, quantized in turn.
  Residual,
  ResidualScale,
  ResidualZero,
  SumScale,
  SumZero,
  /// For each position along the depth, its block.
  BlockOf,
  InputCount,
};

// The inputs of the operators that are layers too, in their own orders.
inline constexpr std::array kIntegerOrder{X, Weight, XZero, WeightZero};
inline constexpr std::array kQLinearOrder{X, XScale, XZero, Weight, WeightScale, WeightZero, YScale, YZero, Bias};
inline constexpr std::array kMatMulNBitsOrder{X, Weight, WeightScale, WeightZero, BlockOf, Bias};

}  // namespace layer

/// A layer whose weight is a constant matrix, applied to the last axis of X. Passes treat all formats alike. They count
/// on a format to treat each row apart, and to no more than double a result by any rounding of its own.
///
/// A node with several outputs has a layer for each, all with the first one's X and XZero. Its program, if any, is the
/// last layer's, and has the first layer's result as its only further operand.
struct Linear {
  static constexpr OperatorName kName = internal("Linear");
  static constexpr size_t kMostLayers = 4;

  /// Float32 or 16-bit floats.
  static constexpr const char* kFloat = "float";
  /// Codes of 2, 4 or 8 bits, as [columns, ...]. The node also has the attributes of MatMulNBits, but for `N`.
  static constexpr const char* kBlocks = "blocks";
  /// Bytes, and X is too.
  static constexpr const char* kInt8 = "int8";

  std::string format;
  /// The weight is [columns, depth], and not [depth, columns].
  bool transposed = false;
  /// With several layers, how many inputs each has after X.
  int64_t layer_inputs = 0;

  void each(auto visit) { visit("format", format), visit("transposed", transposed), visit(kLayerInputs, layer_inputs); }
  static constexpr const char* kLayerInputs = "layer_inputs";
};

/// An attribute of a Linear of floats, a ChannelsLastConv, a recurrent layer or a PanelGather: its weight, and the rows
/// that meet it, are rounded to 8 or 16 bits (compute/matrix/rotated/pack.h).
inline constexpr const char* kIntegerBits = "integer_bits";

// Layers that convolve. The weight and the attributes stay as ONNX has them.
inline constexpr OperatorName kInt8Conv = internal("Int8Conv");
inline constexpr OperatorName kChannelsLastInt8Conv = internal("ChannelsLastInt8Conv");
inline constexpr OperatorName kChannelsLastConv = internal("ChannelsLastConv");
inline constexpr OperatorName kChannelsLastConvTranspose = internal("ChannelsLastConvTranspose");
/// A flag of ChannelsLastConv: equal windows must give equal sums, which rules out Winograd's algorithm.
inline constexpr const char* kExactAttribute = "exact";

/// A pointwise ChannelsLastConv and the depthwise one after it, whose attributes it has. The inputs are X, the second
/// one's weight and bias, the first one's, and the operands of the second one's program.
inline constexpr OperatorName kExpandedDepthwiseConv = internal("ExpandedDepthwiseConv");

}  // namespace ortolan::impl::ops
