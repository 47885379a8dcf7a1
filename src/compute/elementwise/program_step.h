#pragma once

#include "compute/elementwise/program.h"

namespace ortolan::impl::compute {

/// A matrix that an instruction writes.
struct Destination {
  float* data;
  int64_t row_stride;
  int64_t rows;
  int64_t columns;
};

/// Runs one instruction, which ignores `b` unless it is binary. `to` may be the very memory of an operand.
void run_step(const Instruction& instruction, const Operand& a, const Operand& b, const Destination& to);

/// `(x - mean) * factor + bias`, and then Relu if it `rectifies`, from those four operands with adjacent columns.
void normalize_step(std::span<const Operand, 4> operands, bool rectifies, const Destination& to);

void copy_step(const Operand& from, const Destination& to);

}  // namespace ortolan::impl::compute
