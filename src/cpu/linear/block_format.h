#pragma once

#include <array>
#include <memory>

#include "cpu/linear/weight_format.h"

namespace ortolan::impl::cpu {

/// Codes of 2, 4 or 8 bits in blocks along the depth, as MatMulNBits has them, but with blocks of any size.
class BlockFormat final : public WeightFormat {
 public:
  BlockFormat(NodeInfo& node, const LayerInputs& inputs, int64_t columns);

  Dim columns(const Inference& op) const override;
  void prepare(Preparation& op) override;
  void describe(const Execution& op, compute::Product& product, FunctionRef<void()> use) const override;

 private:
  /// The inputs that are packed.
  static constexpr std::array kParts{ops::layer::Weight, ops::layer::WeightScale, ops::layer::WeightZero};

  /// How many elements such an input has for each column.
  int64_t run(ops::layer::Input input, ElementType type) const;
  void check_block_numbers(const Inference& op) const;

  compute::BlockWeights sizes_;
  std::array<std::shared_ptr<const Buffer>, kParts.size()> packed_;
};

}  // namespace ortolan::impl::cpu
