#pragma once

#include "compute/matrix/low_bit/block_weights.h"
#include "provider/preparation.h"
#include "weights/packer.h"

namespace ortolan::impl::cpu {

/// Packs a part of low-bit weights: `count` matrices that have a run of bytes, or else of floats, for each column.
class ColumnPacker final : public Packer {
 public:
  ColumnPacker(ElementType type, int64_t columns, int64_t run, int64_t count = 1)
      : matrix_{type, run, columns, true, count} {}

  std::string format() const override;
  Buffer pack(const PackInput& input) const override;
  bool is_reversible() const override { return true; }
  void unpack(const Buffer& packed, std::byte* stored) const override;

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

}  // namespace ortolan::impl::cpu
