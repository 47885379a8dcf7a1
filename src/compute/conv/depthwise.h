#pragma once

#include "compute/image/window.h"
#include "parallel/threads.h"
#include "tensor/tensor.h"

// The sums of a depthwise convolution, of floats or of bytes.
namespace ortolan::impl::compute {

/// Products of bytes are summed as floats, which is exact up to this many taps.
inline constexpr int64_t kMostByteTaps = 256;

struct Depthwise {
  const Window& window;
  /// Contiguous [samples, spatial..., channels]. Sums are float32 for float32, and int32 for bytes.
  const Tensor& input;
  /// [taps, channels]. For bytes, whole numbers within -255..255.
  const float* weights;
  /// One pixel, which stands for all of the padding. For bytes it holds their zero point, which is taken off them.
  const std::byte* padding;
  /// One for each channel, of the sums' type.
  const void* starts;
};

/// Calls `task(pixels, compute)` for parts of the output's rows, where `compute(to)` writes their sums.
void for_each_depthwise_part(const Depthwise& depthwise, const Threads& threads,
                             FunctionRef<void(Interval pixels, FunctionRef<void(void* to)> compute)> task);

}  // namespace ortolan::impl::compute
