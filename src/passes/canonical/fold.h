#pragma once

#include <optional>
#include <span>
#include <vector>

#include "passes/compilation.h"

namespace ortolan::impl::passes {

/// Whether the node gives the same outputs for the same inputs, and may run while a model is compiled.
bool can_fold(const ir::Node& node, Compilation& compilation);

/// Adds to the budget what the constant pays for, unless it has done so before.
void count_source(const Constant& constant, FoldingBudget& budget);

/// With the characters of strings.
int64_t bytes_held_by(const Tensor& tensor);

/// Runs the node on a value for each of its inputs. Nothing if it fails, or an output is no tensor of at most `limit`
/// bytes.
std::optional<std::vector<Value>> evaluate(const ir::Node& node, std::span<const Value> inputs, int64_t limit,
                                           Compilation& compilation);

}  // namespace ortolan::impl::passes
