#pragma once

#include "parallel/threads.h"
#include "tensor/shape.h"

namespace ortolan::impl::compute {

/// The shape of a convolution's weight, which alone decides its packed form.
///
/// Each group is a matrix in panels, as for a GEMM, with a row for each tap and input channel and a column for each
/// output channel. In a transposed filter the taps of the last axis count among the columns instead. A depthwise
/// filter is one row of all output channels for each tap.
struct Filter {
  /// From ONNX's [outputs, inputs / groups, kernel...] or, if transposed, [inputs, outputs / groups, kernel...].
  Filter(const Shape& weight, int64_t group_count, bool is_transposed);

  int64_t groups;
  /// The channels of one group.
  int64_t inputs, outputs;
  int64_t taps;
  /// The taps along the last axis.
  int64_t row_taps;
  /// For a kernel that slides through the frames of a volume and within them, the taps along its first axis.
  /// Otherwise 1.
  int64_t frame_taps;
  bool transposed;

  int64_t all_inputs() const { return groups * inputs; }
  int64_t all_outputs() const { return groups * outputs; }
  /// Whether its groups are too narrow to fill vectors, so that the vectors run across them.
  bool is_depthwise() const { return groups > 1 && inputs == 1 && outputs < (transposed ? 2 : 8); }

  // One group's matrix.
  int64_t depth() const { return inputs * (transposed ? taps / row_taps : taps); }
  int64_t columns() const { return outputs * (transposed ? row_taps : 1); }

  // In floats.
  int64_t panel_size() const;
  int64_t group_size() const;
  int64_t packed_size() const;
};

/// `stored` holds float32 elements in ONNX's order, perhaps unaligned.
void pack_filter(const Filter& filter, const std::byte* stored, float* packed, const Threads& threads);
void unpack_filter(const Filter& filter, const float* packed, std::byte* stored);

}  // namespace ortolan::impl::compute
