#pragma once

#include <optional>

#include "base/checked.h"

namespace ortolan::impl::compute {

/// One token of linear attention, for one head of state.
struct LinearAttentionStep {
  int64_t key_size = 0;
  int64_t value_size = 0;
  const float* key = nullptr;
  const float* value = nullptr;
  /// Null, or the logarithm of what each row of the state keeps. With a stride of 0, one serves all rows.
  const float* decay = nullptr;
  int64_t decay_stride = 0;
  /// With a rate, the delta rule: what is written is that part of the difference from what the key retrieves.
  std::optional<float> rate;
  /// [readers, key_size].
  const float* queries = nullptr;
  int64_t readers = 1;
  float scale = 1;
  /// [readers, value_size].
  float* outputs = nullptr;
};

/// Decays `state`, which is [key_size, value_size], writes the token to it, and reads it with the queries.
void advance(const LinearAttentionStep& step, float* state);

}  // namespace ortolan::impl::compute
