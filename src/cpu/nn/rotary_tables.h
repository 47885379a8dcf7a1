#pragma once

#include "compute/attention/rotary.h"
#include "memory/scratch.h"
#include "provider/kernel.h"

// The tables of a rotary embedding are two inputs: the cosines, and after them the sines.

namespace ortolan::impl::cpu {

/// Throws unless the tables have one shape, of this rank, and can turn the first `turned` elements of a head.
void check_rotary_tables(const Inference& op, size_t cos, int rank, Dim turned, Dim head_size);

/// Throws unless the tables have the rows `first` to `first + count - 1`. Input `source` asks for them.
void check_rotary_rows(const Inference& op, size_t cos, size_t source, int64_t first, Dim count);

/// Checks the first `count` elements of input `positions`, or all of them, if they are known.
void check_rotary_positions(const Inference& op, size_t cos, size_t positions, int64_t count = INT64_MAX);

/// The tables are contiguous.
compute::Rotation rotation_of(const Execution& op, size_t cos, std::span<const int64_t> rows, int64_t turned,
                              bool interleaved);

/// The same for tables of any type of float, which turn by their whole width. Only the rows in use are widened.
class RotaryRows {
 public:
  /// May renumber `rows`, which outlive it.
  RotaryRows(const Execution& op, size_t cos, std::span<int64_t> rows, bool interleaved);

  const compute::Rotation& rotation() const { return rotation_; }

 private:
  compute::Rotation rotation_;
  Scratch<float> widened_;
};

}  // namespace ortolan::impl::cpu
