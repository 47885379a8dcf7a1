#pragma once

#include <span>

#include "compute/conv/expansion.h"
#include "compute/conv/filter_profile.h"
#include "compute/elementwise/program.h"
#include "compute/image/window.h"
#include "compute/matrix/rotated/pack.h"
#include "tensor/tensor.h"

namespace ortolan::impl::compute {

/// `output = program(input * weights + bias, operands...)` on contiguous float32 images [samples, spatial...,
/// channels]. The output is not empty, and overlaps nothing that is read.
struct Convolution {
  Filter filter;
  /// A transposed filter runs it backwards: the window's input is then this output.
  Window window;
  const Tensor& input;
  const Tensor& output;
  /// From `pack_filter`.
  const float* weights;
  const FilterProfile& profile;
  /// One for each output channel, or null.
  const float* bias = nullptr;
  /// May be null.
  const Program* program = nullptr;
  /// The program's operands from 1 on. They broadcast to the output, and have any strides.
  std::span<const Tensor* const> operands;
  /// If not null, it stands in for `weights`. The filter has one group and is not transposed.
  const RotatedMatrix* rotated = nullptr;
  /// If not null, the input passes through it first. The filter is depthwise in two axes, with one output a channel.
  const Expansion* expansion = nullptr;
};

/// The weights and a sample's own shape and pixels pick the algorithm, so its bits depend neither on its batch nor on
/// the threads. Denormals are flushed, but not in the program.
void convolve(const Convolution& convolution, const Threads& threads);

/// Whether `convolve` would use Winograd's algorithm at these sizes, if the profile allows it.
bool suits_winograd(const Filter& filter, const Window& window);

/// Convolves float64 plainly: images have their channels first, and the weight is as ONNX stores it.
void convolve_float64(const Filter& filter, const Window& window, const Tensor& input, const double* weights,
                      const double* bias, const Tensor& output, const Threads& threads);

}  // namespace ortolan::impl::compute
