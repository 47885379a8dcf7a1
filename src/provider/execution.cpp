#include "provider/execution.h"

#include <utility>

#include "compute/copy/copy.h"

namespace ortolan::impl {

void Host::run_body(size_t /*body*/, std::span<const Value> /*inputs*/, std::span<Value> /*outputs*/) {
  fail(ErrorCode::NotImplemented,
       "an operator with a subgraph, or one that is spelled in standard operators, cannot run alone. Put it in a "
       "model.");
}

const Tensor& Execution::allocate_output(size_t index, ElementType type, const Shape& shape) {
  *outputs_[index] = host_->allocate(index, type, shape);
  return output(index);
}

void Execution::set_output(size_t index, Value value) {
  if (has_output(index)) *outputs_[index] = compute::owned(std::move(value), threads());
}

}  // namespace ortolan::impl
