#pragma once

#include <bit>

#include "base/error.h"
#include "provider/node_info.h"

namespace ortolan::impl::cpu {

inline int read_bits(NodeInfo& node, std::string_view name = "bits", int fallback = 4) {
  const int64_t bits = node.integer(name, fallback);
  if (bits != 2 && bits != 4 && bits != 8) {
    fail(ErrorCode::NotImplemented, "attribute '{}' is {}. Quantize the model to 2, 4 or 8 bits.", name, bits);
  }
  return static_cast<int>(bits);
}

inline bool allows_int8_activations(NodeInfo& node) { return node.integer("accuracy_level", 0) == 4; }

inline int64_t checked_block_size(int64_t size) {
  if (size < 16 || size > (int64_t{1} << 30) || !std::has_single_bit(static_cast<uint64_t>(size))) {
    invalid_graph("attribute 'block_size' is {}. Give a power of two from 16 to 2^30.", size);
  }
  return size;
}

}  // namespace ortolan::impl::cpu
