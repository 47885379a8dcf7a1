#pragma once

#include "compute/attention/kernels.h"

// Attention's two products in 16-bit integers.
//
// Each factor is scaled to a fixed norm along the summed axis, so the error follows the norms. To keep those small, a
// tile's keys lose their mean, the scale of each of their channels moves into the queries, and the scale of each value
// moves into the weights. That ties the keys of a tile together, so it serves only the queries that see all of them
// unmasked, and only where their scores stay accurate. The others meet it in float32.

namespace ortolan::impl::compute {

/// The norms of a query or its weights, and of the rows that they meet. By the Cauchy-Schwarz inequality a sum fits 32
/// bits, with the 8 that rounding may add to each at the greatest depth. The first is also the limit for any one term.
inline constexpr int kQueryNorm = 32740;
inline constexpr int kKeyNorm = 65480;
/// The error of a score grows as the root of the depth.
inline constexpr int64_t kMostRoundedDepth = 256;

/// The keys of a tile, or the channels of its values: `count` rows of `depth` terms each.
struct RoundedFactor {
  int64_t count;
  int64_t depth;
  /// Pairs of terms, in panels of [depth / 2, kPanel].
  int32_t* words;
  /// For each row, what 1 stands for.
  float* units;
  /// What each term was divided by, and what the other factor's is therefore multiplied by.
  float* scales;

  int64_t pairs() const { return (depth + 1) / 2; }
  int32_t* first_word(int64_t row) const { return words + ((row - (row % kPanel)) * pairs()) + (row % kPanel); }
};

struct RoundedTile {
  KeyHead head;
  int64_t first;
  RoundedFactor keys;
  RoundedFactor values;
  float* mean_key;
  bool is_finite;
};

/// Whether any tile is rounded on this CPU and the current target.
bool has_fast_integers();

/// The tiles that gain from integers, rounded once for all tasks. Which they are depends on neither the threads, the
/// other sequences, nor masked padding.
class RoundedTiles {
 public:
  /// Call it after `find_narrow_ranges`.
  RoundedTiles(const AttentionLayout& layout, const Threads& threads);

  /// In the order of their slots.
  std::span<const RoundedTile> of(KeyHead head) const;

 private:
  Scratch<RoundedTile> tiles_;
  Scratch<int32_t> words_;
  Scratch<float> numbers_;
};

}  // namespace ortolan::impl::compute
