#pragma once

#include <array>
#include <span>

#include "parallel/threads.h"

// Weights of 4 bits whose levels are not evenly spaced, so that the matrix engine cannot take them as integers.
namespace ortolan::impl::cpu {

/// The two levels that each byte names, in the order of their weights.
using Codebook = std::array<std::array<float, 2>, 256>;

enum class FirstCode : uint8_t { InLowHalf, InHighHalf };

constexpr Codebook codebook_of(const std::array<float, 16>& levels, FirstCode first) {
  Codebook pairs{};
  for (size_t byte = 0; byte < pairs.size(); ++byte) {
    const float low = levels[byte % 16];
    const float high = levels[byte / 16];
    pairs[byte] = first == FirstCode::InLowHalf ? std::array{low, high} : std::array{high, low};
  }
  return pairs;
}

/// A matrix [columns, depth] as one run of codes. Each block of the run has a scale; a block may span two columns.
struct CodebookMatrix {
  int64_t columns;
  int64_t depth;
  /// Even.
  int64_t block_size;
  const Codebook* codebook;
  const uint8_t* codes;
  /// One for each block; or, given `scale_codes`, one for each of their 256 values.
  const float* scales;
  const uint8_t* scale_codes = nullptr;
  /// Multiplies all scales.
  float global_scale = 1;

  /// Fills `to` with the weights of the run from number `first` on. Both that and their count are even.
  void decode(int64_t first, std::span<float> to) const;

  /// `c = a * matrix + bias`, where `a` and `c` are contiguous and `bias` may be null. Decodes a few columns at a time.
  void multiply(int64_t rows, const float* a, const float* bias, float* c, const Threads& threads) const;
};

}  // namespace ortolan::impl::cpu
