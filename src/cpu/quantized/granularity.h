#pragma once

#include "base/function_ref.h"
#include "provider/inference.h"
#include "provider/node_info.h"

namespace ortolan::impl::cpu {

/// Which elements of input 0 share a scale (input 1) and a zero point (input 2): all, those at one position of an
/// axis, or blocks along that axis.
class Granularity {
 public:
  /// Consecutive elements, whose parameters are the same or else consecutive too.
  struct Run {
    int64_t first;
    int64_t count;
    int64_t parameter;
    bool shares_parameter;
  };

  explicit Granularity(NodeInfo& node);

  /// For a shape rule: throws if the parameters are known not to suit the input.
  void check(const Inference& op) const;

  /// How many consecutive elements of `x` share their parameters, as a rule.
  int64_t shared_length(const Tensor& x, const Tensor& scale) const;

  /// After how many elements of `x`, which is not empty, the parameters repeat.
  int64_t period(const Tensor& x, const Tensor& scale) const;

  /// Covers elements `begin` to `end`-1 of `x`.
  void for_each_run(const Tensor& x, const Tensor& scale, int64_t begin, int64_t end,
                    FunctionRef<void(const Run&)> body) const;

 private:
  int64_t axis_;
  int64_t block_size_;
};

}  // namespace ortolan::impl::cpu
