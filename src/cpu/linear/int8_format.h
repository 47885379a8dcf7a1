#pragma once

#include "cpu/linear/weight_format.h"
#include "cpu/quantized/int8_weights.h"

namespace ortolan::impl::cpu {

/// Bytes times bytes. Without XScale, the output is the int32 sums. It serves convolutions too, whose weight is a
/// transposed matrix with further axes for the taps.
class Int8Format final : public WeightFormat {
 public:
  Int8Format(const LayerInputs& inputs, bool transposed, int64_t groups = 1)
      : WeightFormat(inputs, transposed), groups_(groups) {}

  ElementType output_type(const Inference& op, const Dims& dims, Dim channels) const override;
  void prepare(Preparation& op) override;
  void describe(const Execution& op, compute::Product& product, FunctionRef<void()> use) const override;
  /// `describe` without the matrix, for sums that are found some other way.
  void describe_epilogue(const Execution& op, compute::Product& product, FunctionRef<void()> use) const;

 private:
  compute::StoredInt8Matrix stored(ElementType type, const Shape& shape) const;
  /// Fills both arrays, and completes the epilogue with them.
  void scale(const Execution& op, compute::Epilogue& epilogue, std::span<float> scales, std::span<float> bias) const;

  int64_t groups_;
  Int8Weights weights_;
};

}  // namespace ortolan::impl::cpu
