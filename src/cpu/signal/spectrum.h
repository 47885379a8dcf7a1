#pragma once

#include <memory>
#include <mutex>

#include "parallel/threads.h"
#include "tensor/tensor.h"

namespace ortolan::impl::cpu {

/// Fourier transforms of many signals, computed in double precision. It keeps the tables for the last length it met.
class SpectrumMaker {
 public:
  struct Job {
    /// Both are float32 or float64 [outer, inner, elements, parts] with any strides, where `parts` is 1 for real
    /// numbers and 2 for complex ones. Inputs are cut or padded with zeros; outputs take the first results.
    /// Real outputs ask for the inverse of a one-sided spectrum.
    Tensor inputs;
    Tensor outputs;
    int64_t length;
    bool inverse = false;
    /// A contiguous factor for each element of an input, or null.
    const Tensor* window = nullptr;
  };

  void run(const Job& job, const Threads& threads) const;

 private:
  struct Plan;

  std::shared_ptr<const Plan> plan_for(int64_t length, bool is_real) const;

  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Plan> last_plan_;
};

}  // namespace ortolan::impl::cpu
