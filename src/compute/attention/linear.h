#pragma once

#include "base/checked.h"

namespace ortolan::impl::compute {

/// A row of floats for each token. By default there are none.
template <class Float>
struct TokenRows {
  Float* first = nullptr;
  int64_t stride = 0;

  explicit operator bool() const { return first != nullptr; }
  Float* operator[](int64_t token) const { return first + (token * stride); }
};

/// One head of linear attention. Each token decays the state, writes `key value'` to it, and reads it with its queries.
struct LinearAttention {
  int64_t tokens = 0;
  int64_t key_size = 0;
  int64_t value_size = 0;
  TokenRows<const float> keys;
  TokenRows<const float> values;
  /// If given, the logarithm of what the state keeps: one number, or one for each element of the key.
  TokenRows<const float> decays;
  bool decays_by_key = false;
  /// If given, the delta rule: what is written is this part of the value's difference from what the key retrieves.
  TokenRows<const float> rates;
  /// [readers, key_size].
  TokenRows<const float> queries;
  int64_t readers = 1;
  float scale = 1;
  /// If given, receive [readers, value_size].
  TokenRows<float> outputs;
  /// If given, receive the [value_size] that is written under the key.
  TokenRows<float> written;

  /// The same head, for some of its tokens.
  LinearAttention sliced(int64_t first, int64_t count) const;
};

/// Takes the state, [key_size, value_size], through the tokens. `past` is null for zeros, and may be `present`.
/// The bits do not depend on how a sequence is divided among calls.
void advance(const LinearAttention& head, const float* past, float* present);

}  // namespace ortolan::impl::compute
