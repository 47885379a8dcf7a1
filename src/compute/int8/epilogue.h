#pragma once

#include <optional>
#include <span>

#include "compute/elementwise/program.h"
#include "compute/image/window.h"
#include "compute/int8/quantize.h"

namespace ortolan::impl::compute {

/// A quantized matrix that is added to a quantized result, and how that sum is quantized in turn.
struct Residual {
  const uint8_t* data;
  Quantization quantization;
  Quantization sum;
};

/// What becomes of the sums of an 8-bit product: `quantize(program((sums + integer_bias) * scales + bias, operands))`,
/// as far as the members are given. Without scales, the output is int32.
struct Int8Epilogue {
  /// Contiguous [rows, columns], as the residual is. It overlaps nothing that is read.
  std::byte* output = nullptr;
  int64_t columns = 0;
  // One for each column.
  const int32_t* integer_bias = nullptr;
  const float* scales = nullptr;
  /// Given with the scales.
  const float* bias = nullptr;
  /// Null, or with at least one instruction.
  const Program* program = nullptr;
  /// The program's operands from 1 on.
  std::span<const Operand> operands;
  /// Without a program, the scales and the bias are already divided by its scale.
  std::optional<Quantization> quantization;
  std::optional<Residual> residual;
};

/// Writes one block of the output from its sums, which include the integer bias and are overwritten.
void finish(const Int8Epilogue& epilogue, int32_t* sums, int64_t sums_row_stride, Interval rows, Interval columns);

/// `to = from * factor / divisor`, for an epilogue's scales and bias.
void rescale(const float* from, int64_t count, float factor, float divisor, float* to);

}  // namespace ortolan::impl::compute
