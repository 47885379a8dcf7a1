#pragma once

#include <span>

#include "provider/kernel.h"

namespace ortolan::impl::cpu {

// What the gathering and the scattering operators share. Their input 0 is the data, and input 1 the indices.

/// An index that has been checked, with a negative one counted from the end.
inline int64_t resolve_index(int64_t index, int64_t size) { return index < 0 ? index + size : index; }

/// Throws if an index is known to be outside the data. Indices name positions on `axis_count` axes in turn, beginning
/// with `first_axis`.
void check_indices(const Inference& op, int first_axis, int axis_count = 1);

/// The checks for indices that stand for one element each, by giving its position on `axis`.
void check_element_indices(const Inference& op, int axis);

/// The checks for indices whose last axis holds positions on several axes of the data, after `batch_rank` axes that
/// both share. Gives the shape of all the slices that they select, if its rank is known.
std::optional<Dims> check_tuple_indices(const Inference& op, int64_t batch_rank);

/// Writes the checked `indices`, which may be strided, in row-major order and resolved against `size`.
void resolve_indices(const Tensor& indices, int64_t size, std::span<int64_t> resolved);

/// For element indices: the view whose elements are those of `data` at position 0 of `axis`, in the indices' shape.
Tensor element_origins(const Tensor& data, const Tensor& indices, int axis);

/// For tuple indices: the number of tuples.
int64_t tuple_count(const Tensor& indices);
/// Writes the offset in `data` of the slice that each tuple selects. Both tensors are contiguous.
void tuple_offsets(const Tensor& data, const Tensor& indices, int batch_rank, std::span<int64_t> offsets);

}  // namespace ortolan::impl::cpu
