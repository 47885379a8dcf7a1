#pragma once

#include <optional>

#include "compute/convert/quantize.h"
#include "passes/fusion/linear.h"

// The questions that rules ask about quantized values.
namespace ortolan::impl::passes {

/// The DequantizeLinear that computes `value`, whose type and shape are known, without blocks; or null.
ir::Node* dequantizer_of(const ir::Value* value);

/// Of a QuantizeLinear or DequantizeLinear between float32 and bytes that has one constant zero point, and one constant
/// scale which is positive and far from the ends of float32's range.
std::optional<compute::Quantization> quantization_of(const ir::Node& node);

/// Sets a scale among a layer's inputs, and the zero point that follows it.
void set_parameters(const Patch& patch, LayerNode& layer, ops::layer::Input scale, const compute::Quantization& to);

}  // namespace ortolan::impl::passes
