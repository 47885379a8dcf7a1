#pragma once

#include "compute/elementwise/program.h"
#include "provider/node_info.h"

namespace ortolan::impl::cpu {

/// What stands between an expert's layers: a function of fc1's result, the gate, perhaps times a linear term.
class ExpertActivation {
 public:
  ExpertActivation(NodeInfo& node, bool has_fc3);

  /// How many of fc1's columns make one of the result: 2 where they hold the linear term too.
  int64_t fc1_parts() const { return linear_ == Linear::Interleaved || linear_ == Linear::SecondHalf ? 2 : 1; }

  /// Makes one row. `fc3` is read only if there is such a layer.
  void apply(const float* fc1, const float* fc3, std::span<float> result) const;

 private:
  /// Where the linear term is.
  enum class Linear : uint8_t { None, Interleaved, SecondHalf, Fc3 };

  Linear linear_;
  float beta_;
  /// Of the gate, the linear term and beta.
  compute::Program program_;
};

}  // namespace ortolan::impl::cpu
