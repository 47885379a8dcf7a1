#pragma once

#include <memory>

#include "compute/int8/gemm.h"
#include "provider/preparation.h"

namespace ortolan::impl::cpu {

/// An input that is the right-hand side of 8-bit products. It is packed once if it is a constant, and else in each
/// call.
class Int8Weights {
 public:
  void prepare(Preparation& op, size_t input, const compute::StoredInt8Matrix& matrix);

  /// Here and in `multiply`, `stored` is not read if it was packed at load.
  std::shared_ptr<const Buffer> packed(const compute::StoredInt8Matrix& matrix, const std::byte* stored) const;

  void multiply(const compute::Int8Product& product, const std::byte* stored, const Threads& threads) const;

 private:
  std::shared_ptr<const Buffer> packed_;
};

}  // namespace ortolan::impl::cpu
