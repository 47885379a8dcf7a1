#include "cpu/microsoft/column_packer.h"

#include "base/format.h"

namespace ortolan::impl::cpu {

std::string ColumnPacker::format() const {
  return impl::format("block panels of {}: {} x {} x {}", compute::kPanelColumns, matrix_.count, matrix_.columns,
                      matrix_.depth);
}

Buffer ColumnPacker::pack(const PackInput& input) const {
  return holds_codes() ? pack_codes(codes(), input) : pack_matrix(matrix_, input);
}

void ColumnPacker::unpack(const Buffer& packed, std::byte* stored) const {
  holds_codes() ? unpack_codes(codes(), packed, stored) : unpack_matrix(matrix_, packed, stored);
}

}  // namespace ortolan::impl::cpu
