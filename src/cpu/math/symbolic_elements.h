#pragma once

#include <span>

#include "base/function_ref.h"
#include "provider/inference.h"

namespace ortolan::impl::cpu {

/// The shape that all inputs broadcast to.
Dims broadcast_inputs(const Inference& op);

using ElementRule = FunctionRef<Dim(std::span<const Dim>)>;

/// What `rule` gives, if that is known or assumed to fit the type. Otherwise unknown, since tensors wrap around.
Dim unless_wrapping(ElementType type, std::span<const Dim> arguments, ElementRule rule);

/// While compiling, tells the elements of a small output that is made from shapes. `rule` is given one element of each
/// broadcast input, and may answer `Dim::unknown()`.
void carry_elements(Inference& op, ElementType type, const Dims& dims, ElementRule rule);

}  // namespace ortolan::impl::cpu
