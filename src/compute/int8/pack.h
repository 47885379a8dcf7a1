#pragma once

#include "compute/int8/chains.h"
#include "compute/int8/method.h"
#include "memory/buffer.h"
#include "tensor/element_type.h"

namespace ortolan::impl::compute {

/// The right-hand side of an 8-bit product as a model stores it: a matrix for each group, whose depth runs over taps
/// and, within each, over channels.
struct StoredInt8Matrix {
  /// int8 or uint8.
  ElementType type;
  // Of one group.
  int64_t channels;
  int64_t columns;
  /// Whether it is [groups, columns, channels, taps], as a convolution's weight is, and not [channels, columns].
  bool transposed = false;
  int64_t taps = 1;
  int64_t groups = 1;
  /// How many such matrices follow one another. Only without groups.
  int64_t count = 1;

  int64_t depth() const { return taps * channels; }
  /// Of the type's range.
  int32_t middle() const { return type == ElementType::UInt8 ? 128 : 0; }
  int64_t all_columns() const { return groups * columns; }
  /// The elements of one matrix.
  int64_t size() const { return depth() * all_columns(); }
};

/// Packs for the current target and a method. The result holds no pointers.
Buffer pack_int8_matrix(const StoredInt8Matrix& matrix, const std::byte* stored, const DotMethod& method);

inline Buffer pack_int8_matrix(const StoredInt8Matrix& matrix, const std::byte* stored) {
  return pack_int8_matrix(matrix, stored, fastest_method(matrix.depth()));
}

/// Restores every bit that `pack_int8_matrix` was given.
void unpack_int8_matrix(const StoredInt8Matrix& matrix, const Buffer& packed, std::byte* stored);

/// One matrix that `pack_int8_matrix` made. Its weights are signed: those of a uint8 matrix are 128 less than the
/// stored ones. Panels are numbered through all groups, and padded with zeros.
class Int8Panels {
 public:
  Int8Panels(const StoredInt8Matrix& matrix, const Buffer& packed, int64_t index = 0);

  const DotMethod& method() const { return *method_; }
  int64_t panel_columns() const { return panel_columns_; }
  int64_t padded_depth() const { return padded_depth_; }
  int64_t group_panels() const { return group_panels_; }

  int8_t* panel(int64_t index) const { return panels_ + index * padded_depth_ * panel_columns_; }
  /// Of a row or a panel; none unless the method needs norms.
  int64_t stretches() const { return method_->needs_norms ? padded_depth_ / kStretch : 0; }
  ChainLimits* limits(int64_t panel) const { return limits_ + panel * stretches(); }
  /// The sum of each column of all groups, modulo 2^32.
  int32_t* column_sums() const { return column_sums_; }

 private:
  const DotMethod* method_;
  int64_t panel_columns_, padded_depth_, group_panels_;
  int8_t* panels_;
  ChainLimits* limits_;
  int32_t* column_sums_;
};

}  // namespace ortolan::impl::compute
