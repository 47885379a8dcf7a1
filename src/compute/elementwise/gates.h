#pragma once

#include <cstdint>

// The usual cells of recurrent layers, each in one pass over a row of `size`.
namespace ortolan::impl::compute {

/// The two sums that add up to the argument of a gate's activation.
struct GateSums {
  const float* of_input;
  const float* of_state;
};

/// The input, output, forget and cell gates follow one another.
void update_lstm(GateSums gates, int64_t size, float* memory, float* hidden);

/// `to = sigmoid(gate) * from`, where `to` may be any of the others.
void pass_through_gate(GateSums gate, const float* from, int64_t size, float* to);

void update_gru(GateSums update, GateSums candidate, int64_t size, float* hidden);

}  // namespace ortolan::impl::compute
