#pragma once

// What the operators with subgraphs share.

#include <span>
#include <string_view>
#include <vector>

#include "provider/kernel.h"
#include "provider/node_info.h"
#include "provider/scratch_values.h"

namespace ortolan::impl::cpu {

/// A body that takes exactly `inputs` values and gives at least `outputs`. Throws for any other.
BodyInfo read_body(NodeInfo& node, std::string_view name, size_t inputs, size_t outputs);

/// The kind, type and shape that two values are known to have in common.
Fact common_fact(const Fact& a, const Fact& b);

/// Does nothing if the fact is unknown.
void describe_output(Inference& op, size_t index, const Fact& fact);

/// The values that a loop hands from each iteration to the next, by their positions in its body.
struct Carried {
  size_t first_input;
  size_t first_output;
  size_t count;
};

/// Infers a loop's body, given the facts of its first iteration. Weakens the carried `inputs` until they hold for every
/// iteration, and so for the final values too. Returns the facts of the body's outputs.
std::vector<Fact> infer_loop_body(const Inference& op, size_t body, std::span<Fact> inputs, const Carried& carried);

/// The tensor that an iteration gives for a scan output. Throws if it is not a tensor, or is unlike `earlier`.
const Tensor& checked_slice(const Value& slice, size_t output, int64_t iteration, const Tensor* earlier);

/// Stands for the slices of a scan output that no iteration has given: the declared type and shape, without elements.
Tensor declared_slice(const ir::DeclaredType& declared, size_t output);

}  // namespace ortolan::impl::cpu
