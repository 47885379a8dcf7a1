#pragma once

#include <span>

#include "compute/elementwise/program.h"
#include "compute/gemm/pack.h"
#include "parallel/threads.h"
#include "tensor/tensor.h"

namespace ortolan::impl::compute {

/// A matrix with any strides.
struct MatrixView {
  const float* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
};

/// `c = program(a * b + bias, operands...)`, but for `a`, which several products may share.
struct Product {
  int64_t columns = 0;
  /// [depth, columns]: either `b`, or else `packed_b`.
  MatrixView b;
  Panels packed_b;
  /// [rows, columns]. It overlaps nothing that the product reads.
  float* c = nullptr;
  int64_t c_row_stride = 0;
  /// Whether each sum goes on from what `c` holds, and not from zero.
  bool accumulates = false;
  /// One for each column, or null.
  const float* bias = nullptr;
  /// May be null.
  const Program* program = nullptr;
  /// The program's operands from 1 on, each [rows, columns].
  std::span<const Operand> operands;
  /// A hint for one thread and few rows: read `b` from its last columns to its first. A matrix that is read back and
  /// forth finds more of itself in a cache that it just overflows.
  bool backwards = false;
};

/// Multiplies `a`, which is [rows, depth], by each product's matrix, as one parallel job. Any size may be 0.
/// Each element is one chain of multiply-adds along the depth, with denormals flushed. So its bits depend neither on
/// the other rows and columns, nor on strides, packing or threads.
void gemm(int64_t rows, int64_t depth, const MatrixView& a, std::span<const Product> products, const Threads& threads);

inline void gemm(int64_t rows, int64_t depth, const MatrixView& a, const Product& product, const Threads& threads) {
  gemm(rows, depth, a, std::span(&product, 1), threads);
}

/// [..., rows, depth] times [..., depth, columns], with any strides, into the contiguous `c`, to whose leading axes
/// theirs broadcast. All have one type: float32, float64, or an integer of 32 or 64 bits, which wraps.
void matmul(const Tensor& a, const Tensor& b, const Tensor& c, const Threads& threads);

}  // namespace ortolan::impl::compute
