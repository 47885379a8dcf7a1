#pragma once

#include "compute/matrix/int8/acc16.h"
#include "compute/matrix/kernel.h"

namespace ortolan::impl::compute {

/// One matrix that `pack_int8_matrix` made: its panels, their limits and its column sums. The weights are signed: those
/// of a uint8 matrix are 128 less than the stored ones. Panels are numbered through all groups, and padded with zeros.
class Int8Panels {
 public:
  Int8Panels(const StoredInt8Matrix& matrix, const Int8Kernel& kernel, const std::byte* packed, int64_t index);

  const Int8Kernel& kernel() const { return *kernel_; }
  int64_t panel_columns() const { return panel_columns_; }
  int64_t padded_depth() const { return padded_depth_; }
  int64_t group_panels() const { return group_panels_; }

  int8_t* panel(int64_t index) const { return panels_ + index * padded_depth_ * panel_columns_; }
  /// Of a panel; none unless the kernel needs norms.
  int64_t norm_blocks() const { return kernel_->needs_norms ? padded_depth_ / kNormDepth : 0; }
  NormLimits* limits(int64_t panel) const { return limits_ + panel * norm_blocks(); }
  /// The sum of each column of all groups, modulo 2^32.
  int32_t* column_sums() const { return column_sums_; }

 private:
  const Int8Kernel* kernel_;
  int64_t panel_columns_, padded_depth_, group_panels_;
  int8_t* panels_;
  NormLimits* limits_;
  int32_t* column_sums_;
};

/// Brings contiguous rows of `depth` bytes into the kernel's order. They have space for the rows that pad the last.
void interleave_rows(const Int8Kernel& kernel, uint8_t* bytes, int64_t rows, int64_t depth);

}  // namespace ortolan::impl::compute
