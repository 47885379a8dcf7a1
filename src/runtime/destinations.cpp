#include "runtime/destinations.h"

#include <utility>

#include "base/error.h"
#include "compute/copy.h"

namespace ortolan::impl::runtime {
namespace {

std::pair<intptr_t, intptr_t> extent_of(const Tensor& tensor) {
  auto first = reinterpret_cast<intptr_t>(tensor.data());
  intptr_t end = first + element_size(tensor.type());
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    (tensor.stride(axis) < 0 ? first : end) +=
        (tensor.dim(axis) - 1) * tensor.stride(axis) * element_size(tensor.type());
  }
  return {first, end};
}

}  // namespace

bool overlap(const Value& a, const Value& b) {
  if (!a.is_tensor() || !b.is_tensor() || a.tensor().size() == 0 || b.tensor().size() == 0) return false;
  const auto [a_first, a_end] = extent_of(a.tensor());
  const auto [b_first, b_end] = extent_of(b.tensor());
  return a_first < b_end && b_first < a_end;
}

void deliver(Value& result, const Tensor& destination, const ir::Port& output, const Threads& threads) {
  if (!result.is_tensor() || result.type() != destination.type() || result.tensor().shape() != destination.shape()) {
    invalid_argument("Output '{}' is {}, but is bound to memory for {}{}. Bind memory of that type and shape, or none.",
                     output.name, Fact(result), destination.type(), destination.shape());
  }
  if (result.tensor().data() != destination.data()) compute::copy(result.tensor(), destination, threads);
  result = destination;
}

}  // namespace ortolan::impl::runtime
