#pragma once

#include "base/format.h"
#include "compute/matrix/kernel.h"
#include "compute/target.h"
#include "weights/packer.h"

namespace ortolan::impl::ops {

/// Packs matrices of floats into the panels that products read; or likewise transposed matrices of bytes, which hold
/// low-bit codes.
class PanelPacker final : public Packer {
 public:
  explicit PanelPacker(const compute::StoredMatrix& matrix) : matrix_(matrix) {}
  /// For `count` matrices that have a run of elements for each column.
  PanelPacker(ElementType type, int64_t columns, int64_t run, int64_t count = 1)
      : matrix_{type, run, columns, true, count} {}

  std::string format() const override {
    return impl::format("gemm panels of {}: {} x {} x {}{}", compute::kPanelColumns, matrix_.count, matrix_.depth,
                        matrix_.columns, matrix_.transposed ? ", transposed" : "");
  }
  Buffer pack(const PackInput& input) const override {
    return holds_codes() ? pack_codes(codes(), input) : pack_matrix(matrix_, input);
  }
  bool is_reversible() const override { return true; }
  void unpack(const Buffer& packed, std::byte* stored) const override {
    holds_codes() ? unpack_codes(codes(), packed, stored) : unpack_matrix(matrix_, packed, stored);
  }

  /// One matrix of what `pack` made.
  const uint32_t* codes_at(const Buffer& packed, int64_t index) const {
    return packed.as<uint32_t>() + (index * codes().packed_words());
  }
  compute::Panels floats_at(const Buffer& packed, int64_t index) const {
    return compute::Panels::of(packed, matrix_, index);
  }

 private:
  bool holds_codes() const { return matrix_.type == ElementType::UInt8; }
  compute::StoredCodes codes() const { return {matrix_.columns, matrix_.depth, matrix_.count}; }

  compute::StoredMatrix matrix_;
};

/// Packs matrices of floats, or a convolution's weight, as rotated integers. That is then the only copy, so a later
/// reader of the weight gets it as nearly as rounding has left it.
class RotatedPacker final : public Packer {
 public:
  RotatedPacker(const compute::StoredRotatedMatrix& matrix, int64_t bits)
      : matrix_(matrix), kernel_(&compute::rotated_kernel(static_cast<int>(bits))) {}

  std::string format() const override {
    return impl::format("{} for {}: {} x {} x {} x {}{}", kernel_->name, compute::current_target(), matrix_.count,
                        matrix_.taps, matrix_.channels(), matrix_.columns, matrix_.transposed ? ", transposed" : "");
  }
  Buffer pack(const PackInput& input) const override { return pack_rotated_matrix(matrix_, *kernel_, input); }
  bool is_reversible() const override { return true; }
  bool is_lossy() const override { return true; }
  void unpack(const Buffer& packed, std::byte* stored) const override {
    unpack_rotated_matrix(matrix_, *kernel_, packed, stored);
  }

  const compute::StoredRotatedMatrix& matrix() const { return matrix_; }
  /// One matrix of what `pack` made.
  compute::RotatedMatrix matrix_at(const Buffer& packed, int64_t index = 0) const {
    return compute::RotatedMatrix::of(matrix_, *kernel_, packed, index);
  }

 private:
  compute::StoredRotatedMatrix matrix_;
  const compute::MatrixKernel* kernel_;
};

}  // namespace ortolan::impl::ops
