#pragma once

#include "ir/model.h"
#include "parallel/threads.h"

// The caller's own memory for outputs.
namespace ortolan::impl::runtime {

/// Whether any byte lies within the extent of both. A value that is no tensor overlaps nothing.
bool overlap(const Value& a, const Value& b);

/// Makes `result` be `destination`, by a copy unless it was computed there. Throws if their types or shapes differ.
void deliver(Value& result, const Tensor& destination, const ir::Port& output, const Threads& threads);

}  // namespace ortolan::impl::runtime
