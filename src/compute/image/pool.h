#pragma once

#include "compute/image/window.h"
#include "parallel/threads.h"
#include "tensor/tensor.h"

namespace ortolan::impl::compute {

// Images are contiguous [samples, spatial..., channels], and the output is not empty. An image with its channels first
// is many samples of one channel, and gives the same bits.

/// For float32, float64, int8 and uint8. A window with a NaN gives NaN; one with only padding, the type's least value.
void max_pool(const Window& window, const Tensor& input, const Tensor& output, const Threads& threads);

/// What the sum of a window is divided by.
enum class Divisor : uint8_t { One, TapsInInput, TapsInPaddedInput, AllTaps };

/// For float32 and float64. A window with only padding gives 0.
void sum_pool(const Window& window, Divisor divisor, const Tensor& input, const Tensor& output, const Threads& threads);

}  // namespace ortolan::impl::compute
