#include "runtime/destinations.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "compute/copy/copy.h"

namespace ortolan::impl::runtime {
namespace {

void check_fit(const Value& result, const Tensor& destination, const ir::Port& output) {
  if (!result.is_tensor() || result.type() != destination.type() || result.tensor().shape() != destination.shape()) {
    invalid_argument("Output '{}' is {}, but is bound to memory for {}{}. Bind memory of that type and shape, or none.",
                     output.name, Fact(result), destination.type(), destination.shape());
  }
}

bool lies_in(const Value& result, const Value* destination) {
  return destination != nullptr && result.tensor().data() == destination->tensor().data() &&
         result.tensor().is_contiguous() && destination->tensor().is_contiguous();
}

}  // namespace

Extent extent_of(const Tensor& tensor) {
  if (tensor.size() == 0) return {};
  const int64_t size = element_size(tensor.type());
  const auto origin = reinterpret_cast<intptr_t>(tensor.data());
  Extent extent{origin, origin + size};
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    (tensor.stride(axis) < 0 ? extent.first : extent.end) += (tensor.dim(axis) - 1) * tensor.stride(axis) * size;
  }
  return extent;
}

Extent extent_of(const Value* value) {
  if (value == nullptr || value->is_none()) return {};
  if (value->is_tensor()) return extent_of(value->tensor());
  Extent all;
  for (const Value& item : value->items()) {
    const Extent one = extent_of(&item);
    all = {std::min(all.first, one.first), std::max(all.end, one.end)};
  }
  return all;
}

bool overlap(const Value& value, const Tensor& tensor) {
  if (value.is_none()) return false;
  if (!value.is_tensor()) {
    return std::ranges::any_of(value.items(), [&](const Value& item) { return overlap(item, tensor); });
  }
  return extent_of(value.tensor()).overlaps(extent_of(tensor));
}

void check_destination(const Tensor& destination, std::string_view output) {
  for (int axis = 0; axis < destination.rank() && destination.size() > 0; ++axis) {
    if (destination.stride(axis) == 0 && destination.dim(axis) > 1) {
      invalid_argument("output {} has strides {}, so its elements coincide. Give each element its own memory.", output,
                       destination.strides());
    }
  }
}

void deliver(std::span<Value> results, std::span<const Value* const> destinations, std::span<const int> wanted,
             std::span<const ir::Port> outputs, const Threads& threads) {
  // First all results come away from the feeds, which a destination may overwrite.
  for (size_t i = 0; i < results.size(); ++i) {
    const Value* destination = destinations.empty() ? nullptr : destinations[i];
    if (destination != nullptr) check_fit(results[i], destination->tensor(), outputs[wanted[i]]);
    if (!lies_in(results[i], destination)) results[i] = compute::unshared(std::move(results[i]), threads);
  }
  for (size_t i = 0; i < destinations.size(); ++i) {
    if (destinations[i] == nullptr) continue;
    if (!lies_in(results[i], destinations[i])) compute::copy(results[i].tensor(), destinations[i]->tensor(), threads);
    results[i] = *destinations[i];
  }
}

}  // namespace ortolan::impl::runtime
