#pragma once

// The host's types and tensors, as Ortolan's.

#include "ir/declared_type.h"
#include "ort.h"
#include "parallel/threads.h"
#include "weights/constant.h"

namespace ortolan::impl::plugin {

/// Unspecified where the host does not know it. Throws for a type that Ortolan lacks.
ir::DeclaredType declared_type(Ort ort, const OrtValueInfo* value);

/// Whether such a value can enter and leave a fused node. A kernel context makes no sequences, maps or optionals, and
/// the host packs the elements that are narrower than a byte.
bool can_cross(const ir::DeclaredType& type);

/// A view of a tensor that `can_cross`; of strings, a copy.
Tensor view_of(Ort ort, const OrtValue* tensor);

/// Fills the host's tensor from a contiguous one of the same type and shape.
void copy_to_host(Ort ort, const Tensor& from, OrtValue* to, const Threads& threads);

/// A constant that borrows the tensor's bytes.
ConstantPtr borrow_constant(Ort ort, const OrtValue* tensor);

}  // namespace ortolan::impl::plugin
