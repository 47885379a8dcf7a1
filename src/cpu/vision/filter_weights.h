#pragma once

#include <memory>

#include "base/function_ref.h"
#include "compute/conv/filter.h"
#include "provider/execution.h"
#include "provider/preparation.h"

namespace ortolan::impl::cpu {

/// The weight of a convolution, its input 1: packed once if it is a constant, and otherwise in each call.
class FilterWeights {
 public:
  void prepare(Preparation& op, int64_t groups, bool transposed);

  /// Calls `body` with the packed form of a weight that the kernel sees as float32.
  void use(const Execution& op, const compute::Filter& filter, FunctionRef<void(const float*)> body) const;

 private:
  std::shared_ptr<const Buffer> packed_;
};

}  // namespace ortolan::impl::cpu
