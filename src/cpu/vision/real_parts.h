#pragma once

#include "base/function_ref.h"
#include "parallel/threads.h"
#include "tensor/tensor.h"

namespace ortolan::impl::cpu {

/// What ONNX lets Resize, GridSample and Col2Im take.
inline constexpr TypeSet kImageTypes = kNumbers | kBool | kString | kComplex;

/// Fills the second of two contiguous tensors of one type from the first.
using Mapping = FunctionRef<void(const Tensor& input, const Tensor& output)>;

/// Runs a linear mapping, on the real and then the imaginary parts if the tensors are complex.
void for_each_real_part(const Tensor& input, const Tensor& output, const Threads& threads, Mapping mapping);

/// Runs a linear mapping that takes only float32 and float64. Integers and bools are rounded and saturated afterwards.
void map_as_floats(const Tensor& input, const Tensor& output, const Threads& threads, Mapping mapping);

}  // namespace ortolan::impl::cpu
