#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "files/mapped_file.h"
#include "memory/buffer.h"
#include "tensor/tensor.h"

namespace ortolan::impl {

/// XXH3's 128 bits. Contents with the same digest are the same, unless somebody has crafted them to collide.
struct Digest {
  std::uint64_t low = 0;
  std::uint64_t high = 0;

  bool operator==(const Digest&) const = default;
};

Digest digest_of(const ByteRange& range);

/// 32 hexadecimal digits.
std::string to_string(const Digest& digest);

/// A hash of the length and a few samples, in constant time. It picks the candidates for a full comparison.
std::uint64_t sampled_hash(std::string_view bytes, std::uint64_t seed = 0);

template <class T>
std::string_view bytes_of(std::span<const T> items) {
  return {reinterpret_cast<const char*>(items.data()), items.size_bytes()};
}
inline std::string_view bytes_of(const Buffer& buffer) { return {buffer.as<char>(), buffer.size()}; }
inline std::string_view bytes_of(const Tensor& tensor) {
  return {tensor.data<char>(), static_cast<size_t>(tensor.byte_size())};
}

}  // namespace ortolan::impl
