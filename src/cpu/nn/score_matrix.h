#pragma once

#include "compute/attention/attention.h"
#include "parallel/threads.h"
#include "tensor/tensor.h"

// Attention with the whole matrix of scores in memory: for operators that show it, and for float64.
// Tensors are [batch, heads, sequence, size], of one type, float32 or float64, with any strides.

namespace ortolan::impl::cpu {

/// [batch, heads, queries, keys]: in `place`, which is contiguous, or else new.
Tensor scaled_scores(const Tensor& q, const Tensor& k, double scale, const Threads& threads,
                     const Tensor* place = nullptr);

/// The capped and masked scores of `attention`, or their softmax, with zeros outside its window. Its mask is float32.
Tensor visible_scores(const compute::Attention& attention, bool after_softmax, const Threads& threads);

/// Writes `weights` times `v` to `output`, which may be strided and of another type.
void weigh_values(const Tensor& weights, const Tensor& v, const Tensor& output, const Threads& threads);

}  // namespace ortolan::impl::cpu
