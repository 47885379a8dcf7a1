#pragma once

#include "compute/int8/epilogue.h"
#include "compute/int8/pack.h"
#include "compute/int8/rows.h"

namespace ortolan::impl::compute {

/// `epilogue((rows - their zero points) * (matrix - its zero points))`: a matrix product, or a convolution on images
/// with their channels last. The sums are exact, modulo 2^32, on every CPU. The output is not empty.
struct Int8Product {
  Int8Rows rows;
  StoredInt8Matrix matrix;
  /// One for each column of all groups; or null if all are in the middle of their type's range, 0 or 128.
  const int32_t* zero_points;
  Int8Epilogue epilogue;
  /// Which of the matrices, if several were packed together.
  int64_t index = 0;
};

/// `packed` is from `pack_int8_matrix`.
void multiply(const Int8Product& product, const Buffer& packed, const Threads& threads);

}  // namespace ortolan::impl::compute
