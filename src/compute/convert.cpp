#include "compute/convert.h"

#include "base/error.h"
#include "compute/copy.h"

namespace ortolan::impl::compute {

void convert(const Tensor& from, const Tensor& to, const Threads& threads) {
  if (from.type() != to.type()) fail(ErrorCode::NotImplemented, "no conversion from {} to {}", from.type(), to.type());
  copy(from, to, threads);
}

Tensor converted(const Tensor& tensor, ElementType type, const Threads& threads) {
  if (tensor.type() == type) return tensor;
  Tensor result = Tensor::allocate(type, tensor.shape());
  convert(tensor, result, threads);
  return result;
}

}  // namespace ortolan::impl::compute
