#pragma once

#include <span>

#include "parallel/threads.h"
#include "tensor/tensor.h"

namespace ortolan::impl::compute {

/// Which keys a query sees by its position alone: query i sees key j if i + offset - left <= j <= i + offset + right.
struct AttentionWindow {
  static constexpr int64_t kUnbounded = -1;

  int64_t left = kUnbounded;
  /// 0 for causal attention.
  int64_t right = kUnbounded;
  int64_t offset = 0;
  /// If not empty, one for each sequence, in place of `offset`.
  std::span<const int64_t> offsets;
  /// If not empty, how many of each sequence's keys exist.
  std::span<const int64_t> key_counts;
  /// Whether a query beyond the last key, which is padding, has the window of that key.
  bool stops_at_last_key = false;

  struct Keys {
    int64_t first;
    int64_t end;
  };
  /// The keys among 0..count-1 that a query of sequence `batch` sees. `first` is at most `end`.
  Keys visible(int64_t batch, int64_t query, int64_t count) const;
};

/// The first keys and values of each sequence, where they have yet to be copied to `Attention::k` and `v`.
struct AttentionPast {
  /// Contiguous, as `Attention::k` and `v` then are, and like those but for the number of rows. Null if there is none.
  const Tensor* k = nullptr;
  const Tensor* v = nullptr;
  std::span<const int64_t> counts;
};

/// output = softmax(cap(scale * q k') + mask) v, in float32.
struct Attention {
  /// [batch, heads, queries, depth], with any strides.
  Tensor q;
  /// [batch, kv_heads, keys, depth], with any strides. Neighbouring heads of `q` share one of these.
  /// If this and `v` are contiguous and not packed, they may have a narrower type, which is widened as it is read.
  Tensor k;
  /// [batch, kv_heads, keys, value_depth], with any strides.
  Tensor v;
  /// [batch, heads, queries, value_depth], with a last stride of 1.
  Tensor output;

  float scale = 1;
  /// If not 0, cap(x) = softcap * tanh(x / softcap).
  float softcap = 0;
  /// Null, or broadcasts to [batch, heads, queries, keys]: float32, or bool for 0 and -infinity.
  /// It need not cover keys that the window hides from every query.
  const Tensor* mask = nullptr;
  /// Null, or bool that broadcasts like `mask`. Where it is false, the mask takes the place of the score.
  const Tensor* keep = nullptr;
  /// A key outside it has no effect, even if it or its value is NaN.
  AttentionWindow window;
  /// Null, or for each head the score of one more key, whose value is zero.
  const float* sinks = nullptr;
  /// Whether a query whose scores are all -infinity gives zeros, and not NaN.
  bool zero_masked_rows = false;
  /// Whether weights that are NaN for any reason count as zeros.
  bool zero_nan_weights = false;

  /// Null, or contiguous bool [batch, queries]. Then `q` and `output` hold just the rows where it is true, as a batch
  /// of one. The mask and the window still go by the original positions.
  const Tensor* query_live = nullptr;
  /// The same for `k` and `v`.
  const Tensor* key_live = nullptr;

  /// `attend` copies it while it reads it.
  AttentionPast past;

  /// Whether the two products may round their factors to 16-bit integers, where that is faster.
  bool may_round = false;
};

/// Never holds more than a tile of the scores. A sequence's bits depend on neither the threads nor the other sequences.
void attend(const Attention& attention, const Threads& threads);

/// Only fills `k` and `v` from the past.
void copy_past(const Attention& attention, const Threads& threads);

}  // namespace ortolan::impl::compute
