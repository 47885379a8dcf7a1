#pragma once

#include <span>

#include "parallel/threads.h"
#include "tensor/tensor.h"

// The cache of keys, or of values, that GroupQueryAttention keeps: contiguous [batch, heads, rows, width].

namespace ortolan::impl::cpu {

/// One sequence's cache in one step: `past` rows stay and `added` follow, of which those below `total` are keys.
/// The rest of a chunk is padding.
struct Growth {
  int64_t past;
  int64_t added;
  int64_t total;
  /// The position in the sequence of the step's first query.
  int64_t position;
  /// Of a cache that holds only a window: the position of its row 0, and how many rows leave after the step.
  int64_t start = 0;
  int64_t evicted = 0;

  /// The same step for a cache of `capacity` rows, which evicts as many at once as leave `window`.
  Growth windowed(int64_t capacity, int64_t window) const;
};

/// The factors of a quantized cache: one, or one for each element of each head.
class CacheScales {
 public:
  /// Null for a cache of floats.
  explicit CacheScales(const Tensor* scales) : scales_(scales) {}

  bool exist() const { return scales_ != nullptr; }
  float at(int64_t head, int64_t size, int64_t i) const {
    return scales_->data<float>()[scales_->size() == 1 ? 0 : (head * size) + i];
  }
  /// Multiplies float32 [batch, heads, rows, size], whose heads share the cache's `kv_heads` in groups.
  void apply(const Tensor& rows, int64_t kv_heads) const;

 private:
  const Tensor* scales_;
};

/// Writes float32 `rows` behind each sequence's past, as the cache's type: floats, int8, or two 4-bit codes in a uint8.
void append_rows(const Tensor& rows, const CacheScales& scales, std::span<const Growth> growths, const Tensor& cache,
                 const Threads& threads);

/// Zeroes what lies behind the added rows.
void clear_unused_rows(std::span<const Growth> growths, const Tensor& cache, const Threads& threads);

/// Fills `window` with the rows of `whole` that are not evicted.
void evict_rows(const Tensor& whole, std::span<const Growth> growths, const Tensor& window);

/// The rows of a 4-bit cache, as int8 [batch, heads, rows, size].
Tensor unpacked_nibbles(const Tensor& cache, std::span<const Growth> growths, int64_t size, const Threads& threads);

}  // namespace ortolan::impl::cpu
