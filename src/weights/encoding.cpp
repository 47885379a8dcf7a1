#include "weights/encoding.h"

#include <algorithm>
#include <utility>

#include "files/mapped_file.h"

namespace ortolan::impl {

int64_t stored_size(ElementType type, int64_t count) {
  return ceil_div(checked_multiply(count, element_bits(type)), 8);
}

Tensor decode(ElementType type, const Shape& shape, const ByteRange& stored) {
  Tensor tensor = Tensor::allocate(type, shape);
  auto* elements = tensor.mutable_data<uint8_t>();
  if (!is_sub_byte(type)) {
    char* next = tensor.mutable_data<char>();
    stored.read([&](std::string_view piece) { next = std::copy_n(piece.data(), piece.size(), next); });
    // Any byte but 0 is true in a file; in memory, C++ requires 1.
    if (type == ElementType::Bool)
      std::replace_if(elements, elements + tensor.size(), [](uint8_t b) { return b > 1; }, 1);
    return tensor;
  }

  const int bits = element_bits(type);
  unsigned window = 0;
  for (int64_t i = 0, filled = 0, next = 0; i < tensor.size(); ++i, filled -= bits, window >>= bits) {
    if (filled < bits)
      window |= unsigned{static_cast<uint8_t>(stored.bytes[next++])} << std::exchange(filled, filled + 8);
    elements[i] = static_cast<uint8_t>(window & ((1U << bits) - 1));
  }
  stored.evict();
  return tensor;
}

Buffer encode_sub_byte(const Tensor& tensor) {
  const int bits = element_bits(tensor.type());
  Buffer stored(stored_size(tensor.type(), tensor.size()), Allocator::Zeroed);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const int64_t bit = i * bits;
    const unsigned shifted = (tensor.data<uint8_t>()[i] & ((1U << bits) - 1)) << bit % 8;
    stored.data()[bit / 8] |= static_cast<std::byte>(shifted);
    if (shifted > 0xff) stored.data()[bit / 8 + 1] |= static_cast<std::byte>(shifted >> 8);
  }
  return stored;
}

}  // namespace ortolan::impl
