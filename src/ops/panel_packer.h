#pragma once

#include "base/format.h"
#include "compute/matrix/low_bit/block_weights.h"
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

}  // namespace ortolan::impl::ops
