#pragma once

#include "memory/buffer.h"
#include "tensor/element_type.h"
#include "weights/packer.h"

namespace ortolan::impl::compute {

struct MatrixKernel;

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

/// The kernel that `multiply` will take for the matrix, on the current target.
const MatrixKernel& kernel_for(const StoredInt8Matrix& matrix);

/// For that target and an `Int8Kernel`. The result holds no pointers.
Buffer pack_int8_matrix(const StoredInt8Matrix& matrix, const MatrixKernel& kernel, const PackInput& input);

/// Restores every bit that `pack_int8_matrix` was given.
void unpack_int8_matrix(const StoredInt8Matrix& matrix, const MatrixKernel& kernel, const Buffer& packed,
                        std::byte* stored);

/// A packed matrix, as the right side of a product. Its zero points are taken off it, and those of the rows off them.
struct Int8Matrix {
  StoredInt8Matrix stored;
  const std::byte* packed = nullptr;
  /// One for each column of all groups; or null if all are in the middle of their type's range, 0 or 128.
  const int32_t* zero_points = nullptr;
  /// Which of the matrices, if several were packed together.
  int64_t index = 0;
};

}  // namespace ortolan::impl::compute
