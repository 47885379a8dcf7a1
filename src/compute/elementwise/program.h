#pragma once

#include <span>
#include <string>
#include <vector>

#include "parallel/threads.h"
#include "tensor/tensor.h"

namespace ortolan::impl::compute {

/// Each means what the ONNX operator of its name means for float32, NaN and infinity included.
enum class Opcode : uint8_t {
  // Of two operands.
  Add,
  Sub,
  Mul,
  Div,
  Min,
  Max,
  PRelu,
  Pow,
  // Of one.
  Neg,
  Abs,
  Sign,
  Sqrt,
  Reciprocal,
  Floor,
  Ceil,
  Round,
  Exp,
  Expm1,
  Log,
  Log1p,
  Sin,
  Cos,
  Asin,
  Acos,
  Atan,
  Atanh,
  Tanh,
  Erf,
  Relu,
  Sigmoid,
  Softplus,
  Softsign,
  Gelu,
  GeluTanh,
  HardSwish,
  Mish,
  // Of one, and `alpha` and `beta`.
  Swish,
  LeakyRelu,
  ThresholdedRelu,
  Elu,
  Celu,
  Selu,  ///< `beta` is ONNX's gamma.
  HardSigmoid,
  Clip,      ///< To alpha..beta.
  PowAlpha,  ///< To the power alpha, with the same bits as `Pow`.
};

constexpr bool is_binary(Opcode opcode) { return opcode < Opcode::Neg; }

/// `a` and `b` number the program's operands and then the results of its earlier instructions.
struct Instruction {
  Opcode opcode;
  int a = 0;
  int b = 0;
  float alpha = 0;
  float beta = 0;
};

/// A few float32 elementwise operators that run as one pass, a few kilobytes at a time. It is a fused node of its
/// own, or the epilogue of a GEMM or convolution, whose result is then operand 0.
/// An element's bits do not depend on its position, on the strides, or on how the work is divided.
struct Program {
  static constexpr int kMaxOperands = 8;
  static constexpr int kMaxInstructions = 24;

  int operand_count = 1;
  /// The last one gives the result. With none, the result is operand 0.
  std::vector<Instruction> instructions;
};

/// Such as "add(gelu(x0), x1)".
std::string to_string(const Program& program);

/// A matrix that a program reads. Either stride may be 0; a column stride is 0 or 1.
struct Operand {
  const float* data;
  int64_t row_stride;
  int64_t column_stride;
};

/// Runs the program over one block, on the calling thread. `result` may be the very memory of an operand.
void run(const Program& program, std::span<const Operand> operands, int64_t rows, int64_t columns, float* result,
         int64_t result_row_stride);

/// Runs the program over whole tensors, with any strides, which broadcast to the contiguous `result`. All are float32,
/// or all have one type of 16-bit float.
void run(const Program& program, std::span<const Tensor* const> operands, const Tensor& result, const Threads& threads);

/// The same for a program of one instruction, which needs no heap.
void run(const Instruction& instruction, std::span<const Tensor* const> operands, const Tensor& result,
         const Threads& threads);

}  // namespace ortolan::impl::compute
