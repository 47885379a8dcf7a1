#pragma once

#include <memory>

#include "compute/matrix/matrix.h"
#include "ops/panel_packer.h"
#include "provider/preparation.h"

namespace ortolan::impl::cpu {

/// An input that is the right-hand side of matrix products: a matrix, or a stack of them. It is packed if it is a
/// constant, and otherwise read where it lies; unless it is rounded, the products' bits are the same.
class Weights {
 public:
  /// Each matrix is [depth, columns], or [columns, depth] if `transposed`. With `integer_bits`, a constant is rounded.
  explicit Weights(bool transposed = false, int64_t integer_bits = 0)
      : transposed_(transposed), integer_bits_(integer_bits) {}

  /// Packs the input if it is a constant of this rank, 2 or 3, and of float32 or narrower floats. Each of a transposed
  /// stack's matrices may be cut into `parts` of equal width, which count as matrices from then on.
  void prepare(Preparation& op, size_t input, int rank, int64_t parts = 1);
  /// Likewise for a contiguous float32 stack that is not a constant, but that one call reads many times.
  void pack(const Tensor& input, int64_t parts);

  bool is_packed() const { return packed_ != nullptr; }
  bool is_transposed() const { return transposed_; }

  /// One column of the only matrix, which is packed, into a float32 vector.
  void read_column(int64_t column, const Tensor& to) const;

  /// A product with one matrix, which still lacks its epilogue. Unless it is packed, `input` is float32.
  compute::Product product(const Tensor& input, int64_t index = 0, int64_t parts = 1) const;

  /// `c = a * matrix + bias`, where `a` and `c` are contiguous, `bias` may be null, and `T` is float or double.
  /// `earlier_reads` is the hint of `compute::Product`.
  template <class T>
  void multiply(const Tensor& input, int64_t index, int64_t parts, int64_t rows, const T* a, const T* bias, T* c,
                const Threads& threads, int64_t earlier_reads = 0) const;

 private:
  compute::StoredMatrix describe(ElementType type, const Shape& shape, int64_t parts) const;

  bool transposed_;
  int64_t integer_bits_;
  std::shared_ptr<const Buffer> packed_;
  /// Null unless the matrices are rounded.
  std::shared_ptr<const ops::RotatedPacker> rotated_;
};

/// `compute::multiply` for a tensor [..., depth] with any strides.
void multiply_last_axis(const Tensor& a, std::span<const compute::Product> products, const Threads& threads,
                        int32_t zero_point = 0);

}  // namespace ortolan::impl::cpu
