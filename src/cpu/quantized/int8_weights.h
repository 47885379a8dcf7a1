#pragma once

#include <memory>

#include "compute/matrix/matrix.h"
#include "provider/preparation.h"

namespace ortolan::impl::cpu {

/// An input that is the right-hand side of 8-bit products. It is packed once if it is a constant, and else in each
/// call.
class Int8Weights {
 public:
  void prepare(Preparation& op, size_t input, const compute::StoredInt8Matrix& matrix);

  bool is_packed() const { return packed_ != nullptr; }

  /// The input as the right side of a product. Unless it was packed at load, `stored` is packed into `packed_now`.
  compute::Int8Matrix matrix(const compute::StoredInt8Matrix& layout, const std::byte* stored,
                             Buffer& packed_now) const;

 private:
  std::shared_ptr<const Buffer> packed_;
};

}  // namespace ortolan::impl::cpu
