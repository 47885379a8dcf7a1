#pragma once

#include <span>
#include <string_view>

#include "ir/model.h"
#include "parallel/threads.h"

// The caller's own memory for outputs.
namespace ortolan::impl::runtime {

/// From the first byte of some tensors to just past their last.
struct Extent {
  bool overlaps(const Extent& other) const { return first < other.end && other.first < end; }

  intptr_t first = INTPTR_MAX;
  intptr_t end = INTPTR_MIN;
};

Extent extent_of(const Tensor& tensor);
/// Of all its tensors together. Null has none.
Extent extent_of(const Value* value);

/// Whether any byte lies within the extent of both `tensor` and a tensor in `value`.
bool overlap(const Value& value, const Tensor& tensor);

/// Throws if an axis has stride 0. `output` is its name or number, for the message.
void check_destination(const Tensor& destination, std::string_view output);

/// Makes each result that has a destination be that, by a copy unless it was computed there, and each other one
/// unshared. Throws, before any copy, if a type or shape differs. `wanted` holds the results' positions in `outputs`.
void deliver(std::span<Value> results, std::span<const Value* const> destinations, std::span<const int> wanted,
             std::span<const ir::Port> outputs, const Threads& threads);

}  // namespace ortolan::impl::runtime
