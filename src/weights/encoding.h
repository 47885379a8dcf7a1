#pragma once

#include "memory/buffer.h"
#include "tensor/tensor.h"

// A tensor's "stored" bytes are as in an ONNX file: row-major, perhaps unaligned, and with elements of 2, 4 or 6 bits
// in one stream of bits, lowest first. In memory each of those has a byte.
namespace ortolan::impl {

struct ByteRange;

/// The length in a file of `count` elements of a type other than string.
int64_t stored_size(ElementType type, int64_t count);

inline bool is_sub_byte(ElementType type) { return element_bits(type) < 8; }

/// Whether stored bytes are valid elements as they are.
inline bool needs_no_decoding(ElementType type) { return !is_sub_byte(type) && type != ElementType::Bool; }

Tensor decode(ElementType type, const Shape& shape, const ByteRange& stored);
Buffer encode_sub_byte(const Tensor& tensor);

}  // namespace ortolan::impl
