#pragma once

#include <span>

#include "parallel/threads.h"
#include "tensor/tensor.h"

namespace ortolan::impl::compute {

/// How the positions along one axis of the output are made from the input's. Without taps, the axis stays as it is.
struct Resampling {
  int64_t taps = 0;
  /// [positions, taps]: places in the input. The first is -1 for a position that lies outside it.
  const int64_t* places = nullptr;
  /// [positions, taps]. Not read by `resize_nearest`.
  const double* weights = nullptr;
};

// There is a resampling for each axis. The tensors are contiguous and not empty, and `outside` is a scalar of their
// type, for the positions that lie outside the input.

/// For any type, with one tap.
void resize_nearest(std::span<const Resampling> axes, const Tensor& input, const Tensor& outside, const Tensor& output,
                    const Threads& threads);

/// For float32 and float64.
void resize_weighted(std::span<const Resampling> axes, const Tensor& input, const Tensor& outside, const Tensor& output,
                     const Threads& threads);

}  // namespace ortolan::impl::compute
