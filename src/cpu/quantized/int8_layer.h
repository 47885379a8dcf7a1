#pragma once

#include "cpu/quantized/int8_weights.h"
#include "ops/layers.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {

/// What 8-bit matrix products and convolutions share: all of their inputs but the shapes of `x` and the weight.
class Int8Layer {
 public:
  enum class Inputs : uint8_t {
    /// Those of ops/layers.h, and a program.
    Fused,
    /// The first of those, as QLinearConv has them.
    Scaled,
    /// x, the weight and their zero points. The output is int32.
    Integer,
  };

  Int8Layer(NodeInfo& node, Inputs inputs);

  /// Registers an operator with the inputs of ops/layers.h.
  static void add_fused(Registry& registry, std::string_view name, KernelFactory create);

  size_t weight_input() const { return position(ops::int8_input::kWeight); }

  /// Checks the other inputs, and describes the output, which has these dimensions and channels.
  void infer(Inference& op, const Dims& dims, Dim channels) const;

  /// For a weight that is a constant.
  void prepare(Preparation& op, const compute::StoredInt8Matrix& matrix) {
    weights_.prepare(op, weight_input(), matrix);
  }

  /// `x` and `output` are contiguous, with their channels last. `window` is null for a matrix product.
  void run(const Execution& op, const Tensor& x, const compute::Window* window, const compute::StoredInt8Matrix& matrix,
           const Tensor& output) const;

 private:
  /// Among the node's inputs, of one of ops/layers.h.
  size_t position(size_t input) const;
  /// Fills both arrays, unless the output is int32, and gives all of the epilogue that follows the product.
  compute::Epilogue epilogue(const Execution& op, std::span<float> scales, std::span<float> bias) const;

  Inputs inputs_;
  compute::Program program_;
  Int8Weights weights_;
};

}  // namespace ortolan::impl::cpu
