#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace ortolan::impl::cpu::gguf {

/// One of GGUF's block formats.
struct Format {
  std::string_view name;
  int elements;
  int bytes;
  void (*decode)(const uint8_t* block, float* elements);
};

std::span<const Format> formats();

}  // namespace ortolan::impl::cpu::gguf
