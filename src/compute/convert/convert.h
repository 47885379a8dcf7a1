#pragma once

#include "compute/convert/narrow.h"
#include "parallel/threads.h"
#include "tensor/tensor.h"

namespace ortolan::impl::compute {

/// For conversions to the 8-bit floats.
struct ConvertOptions {
  bool saturate = true;
  ScaleRounding scale_rounding = ScaleRounding::Up;
};

/// Converts each element of `from` to the type of `to`, by the rules of Cast. The shapes are equal; both may be
/// strided.
///
/// - To a float: rounds once, to nearest even.
/// - Float to integer: truncates and saturates, and NaN gives 0. The 2- and 4-bit integers give 0 for any
///   number out of range, as ONNX's own cases do.
/// - Integer to integer: wraps. To bool: x != 0.
/// - Text is independent of the locale. Text that is no number throws, before anything is written.
void convert(const Tensor& from, const Tensor& to, const ConvertOptions& options, const Threads& threads);
void convert(const Tensor& from, const Tensor& to, const Threads& threads);

/// `tensor` itself if it has `type`, and otherwise a new tensor.
Tensor converted(const Tensor& tensor, ElementType type, const Threads& threads);

}  // namespace ortolan::impl::compute
