#pragma once

#include "compute/gemm/gemm.h"
#include "compute/low_bit/block_weights.h"

namespace ortolan::impl::compute {

/// `c = program(a * b + bias, operands...)`.
struct BlockProduct {
  int64_t rows;
  /// [rows, depth], contiguous.
  const float* a;
  BlockWeights b;
  /// Whether `a` may be rounded to 8 bits, with a scale for every 32 elements or fewer.
  bool may_round = false;
  /// [rows, columns], contiguous.
  float* c = nullptr;
  /// One for each column, or null.
  const float* bias = nullptr;
  /// May be null.
  const Program* program = nullptr;
  /// The program's operands from 1 on, each [rows, columns].
  std::span<const Operand> operands;
};

/// An element's bits depend neither on the other rows and columns nor on the threads. Without rounding, they are those
/// that `gemm` gives on the dequantized matrix.
void block_gemm(const BlockProduct& product, const Threads& threads);

inline constexpr size_t kMostBlockProducts = 3;

/// Several products of one `a`, which is rounded once; for a single row they are one parallel job. They agree in depth,
/// bits, block size and `may_round`, and none has a `block_of`.
/// An operand may be the result of an earlier product with as many columns.
void block_gemm(std::span<const BlockProduct> products, const Threads& threads);

}  // namespace ortolan::impl::compute
