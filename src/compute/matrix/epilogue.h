#pragma once

#include <array>
#include <optional>
#include <span>

#include "compute/convert/quantize.h"
#include "compute/elementwise/program.h"
#include "compute/interval.h"
#include "memory/scratch.h"

namespace ortolan::impl::compute {

/// A float32 matrix of the output's shape. Either stride may be 0, and the column stride is 0 or 1.
struct EpilogueOperand {
  const float* data;
  int64_t row_stride;
  int64_t column_stride;
  // For an operand whose rows have that stride only within each sample of a batch.
  int64_t sample_rows = INT64_MAX;
  int64_t sample_stride = 0;
};

/// A quantized matrix that is added to a quantized result, and how that sum is quantized in turn.
struct Residual {
  /// Laid out as the output is.
  const uint8_t* data;
  Quantization quantization;
  Quantization sum;
};

/// The part of an epilogue that a float32 micro-kernel does while the sums are still in registers:
/// `c = clip((c or 0) + sums + bias + addend)`.
struct TileOutput {
  float* c;
  int64_t row_stride;
  bool accumulates = false;
  // Each may be null.
  const float* bias = nullptr;
  const float* addend = nullptr;
  int64_t addend_row_stride = 0;
  bool clips = false;
  float low = 0;
  float high = 0;

  /// For the part of the output from this element on.
  TileOutput from(int64_t row, int64_t column) const {
    TileOutput part = *this;
    part.c += row * row_stride + column;
    if (bias != nullptr) part.bias += column;
    if (addend != nullptr) part.addend += row * addend_row_stride + column;
    return part;
  }
};

/// What becomes of the sums of a product or a convolution, a region at a time while they are in the cache:
///
///     output = quantize(program((sums + integer_bias) * scales + bias, operands...))
///
/// as far as the members are given. The program is no part of the product, so it keeps denormals.
struct Epilogue {
  /// [rows, columns]. It overlaps nothing that is read.
  void* output = nullptr;
  int64_t row_stride = 0;
  /// One for each column, or null. Integer sums with scales need it.
  const float* bias = nullptr;
  /// May be null.
  const Program* program = nullptr;
  /// The program's operands from 1 on.
  std::span<const EpilogueOperand> operands;

  // For integer sums, one for each column. Without scales, the output is int32.
  const int32_t* integer_bias = nullptr;
  const float* scales = nullptr;
  /// For integer sums. Without a program, the scales and the bias are already divided by its scale.
  std::optional<Quantization> quantization;
  std::optional<Residual> residual;

  bool has_program() const { return program != nullptr && !program->instructions.empty(); }
  /// Whether integer sums become bytes by so few steps that a micro-kernel can take them in registers.
  bool only_requantizes() const { return quantization.has_value() && !has_program(); }
  /// Of a float32 output.
  float* at(int64_t row, int64_t column) const { return static_cast<float*>(output) + row * row_stride + column; }

  TileOutput bias_only() const { return {.c = at(0, 0), .row_stride = row_stride, .bias = bias}; }
  /// As much as a micro-kernel can do: the bias, and the program too if that only adds an operand, clips, or both.
  TileOutput in_registers() const;
  /// The rest, for sums that a micro-kernel has written to `done`, which is one of those two.
  void finish(const TileOutput& done, Interval rows, Interval columns) const {
    if (done.addend == nullptr && !done.clips) finish(rows, columns);
  }

  /// For float sums that include the bias, and lie in the output.
  void finish(Interval rows, Interval columns) const;
  /// For such sums that lie elsewhere.
  void finish(const float* sums, int64_t sums_row_stride, Interval rows, Interval columns) const;
  /// For integer sums that include the integer bias. They are overwritten.
  void finish(int32_t* sums, int64_t sums_row_stride, Interval rows, Interval columns) const;
};

/// `to = from * factor / divisor`, for an epilogue's scales and bias.
void rescale(const float* from, int64_t count, float factor, float divisor, float* to);

/// Presents float32 tensors that broadcast to an output, whose last axis is the columns, as the operands of its
/// epilogue. A tensor is copied only where strides cannot express that.
class EpilogueOperands {
 public:
  EpilogueOperands(const Shape& output, const Threads& threads) : output_(&output), threads_(&threads) {}

  void add(const Tensor& tensor);
  std::span<const EpilogueOperand> list() const { return {operands_.data(), count_}; }

 private:
  const Shape* output_;
  const Threads* threads_;
  size_t count_ = 0;
  std::array<EpilogueOperand, Program::kMaxOperands - 1> operands_;
  std::array<std::optional<Scratch<float>>, Program::kMaxOperands - 1> copies_;
};

}  // namespace ortolan::impl::compute
