#include "cpu/movement/indices.h"

#include <utility>

#include "base/check_cancelled.h"
#include "compute/vectorized.h"
#include "tensor/dispatch.h"
#include "tensor/strided_loop.h"

namespace ortolan::impl::cpu {
namespace {

/// A quick test that never misses an index outside -size..size-1: one of these two sums then has its sign bit set.
template <class Index>
uint64_t range_signs(const Index* indices, int64_t stride, int64_t count, uint64_t size) {
  const auto signs_of = [size](int64_t index) { return (size + index) | (size - 1 - index); };
  uint64_t signs = 0;
  if (stride == 1) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) signs |= signs_of(indices[i]);
  } else {
    for (int64_t i = 0; i < count; ++i) signs |= signs_of(indices[i * stride]);
  }
  return signs;
}

bool may_be_outside(const Tensor& indices, int64_t size) {
  uint64_t signs = 0;
  const auto scan = [&](const auto* run, int64_t stride, int64_t count) {
    signs |= compute::vectorized([=] { return range_signs(run, stride, count, size); });
  };
  dispatch<kIndices>(indices.type(), [&]<class Index>() {
    if (indices.is_contiguous()) return scan(indices.data<Index>(), 1, indices.size());
    const StridedLoop loop(indices.shape(), {&indices});
    loop.for_each_run(0, loop.size(), [&](const StridedLoop::Offsets& at, int64_t count) {
      scan(indices.data<Index>() + at[0], loop.stride(0), loop.stride(0) == 0 ? 1 : count);
    });
  });
  return signs >> 63 != 0;
}

/// Throws for the first index that is outside its axis.
void check_each(const Inference& op, const Tensor& indices, int first_axis, int axis_count) {
  Progress progress;
  for (int64_t i = 0; i < indices.size(); ++i) {
    progress.add(16);
    const int64_t axis = first_axis + i % axis_count;
    const Dim dim = op.input(0).dims[axis];
    const int64_t index = indices.integer_at(i);
    if (!dim.is_constant() || (index >= -dim.value() && index < dim.value())) continue;
    const int64_t size = dim.value();
    const std::string advice =
        size == 0 ? "An empty axis has no valid index; check the shapes of the model's inputs."
                  : format(
                        "Valid indices are {}..{}; if they are token ids, check that the tokenizer belongs to this "
                        "model.",
                        -size, size - 1);
    invalid_argument("index {} at {}{} is outside axis {} of '{}' (size {}). {}", index, op.input_name(1),
                     unravel(i, indices.shape()), axis, op.input_name(0), size, advice);
  }
}

}  // namespace

void check_indices(const Inference& op, int first_axis, int axis_count) {
  const Tensor* indices = op.contents(1);
  for (int i = 0; indices != nullptr && i < axis_count; ++i) {
    const Dim size = op.input(0).dims[first_axis + i];
    if (!size.is_constant()) continue;
    const bool suspect = axis_count == 1 ? may_be_outside(*indices, size.value())
                                         : may_be_outside(indices->selected(indices->rank() - 1, i), size.value());
    if (suspect) return check_each(op, *indices, first_axis, axis_count);
  }
}

void check_element_indices(const Inference& op, int axis) {
  const Dims& data = op.input(0).dims;
  const Dims& indices = op.input(1).dims;
  bool fits = indices.size() == data.size();
  for (int i = 0; fits && i < data.size(); ++i) fits = i == axis || !known_less(data[i], indices[i]);
  if (!fits) {
    invalid_argument(
        "'{}' has shape {}, which does not suit the shape {} of '{}'. Give indices of the same rank that are no larger "
        "on any axis but {}.",
        op.input_name(1), indices, data, op.input_name(0), axis);
  }
  check_indices(op, axis);
}

std::optional<Dims> check_tuple_indices(const Inference& op, int64_t batch_rank) {
  const Dims& data = op.input(0).dims;
  Dims slices = op.input(1).dims;
  bool fits =
      batch_rank < slices.size() && batch_rank < data.size() && !known_less(data.size() - batch_rank, slices.back());
  for (int axis = 0; fits && axis < batch_rank; ++axis) fits = unify(slices[axis], data[axis]).has_value();
  if (!fits) {
    invalid_argument(
        "'{}' has shape {}, which does not suit the shape {} of '{}'. The two must begin with {} equal batch axes, and "
        "the last axis of the indices must be no longer than the data has further axes.",
        op.input_name(1), slices, data, op.input_name(0), batch_rank);
  }
  if (!slices.back().is_constant()) return std::nullopt;
  const auto depth = static_cast<int>(slices.back().value());
  check_indices(op, static_cast<int>(batch_rank), depth);
  slices.pop_back();
  return slices + data.slice(batch_rank + depth);
}

void resolve_indices(const Tensor& indices, int64_t size, std::span<int64_t> resolved) {
  const StridedLoop loop(indices.shape(), {&indices});
  int64_t* next = resolved.data();
  dispatch<kIndices>(indices.type(), [&]<class Index>() {
    loop.for_each_run(0, loop.size(), [&](const StridedLoop::Offsets& at, int64_t count) {
      const Index* from = indices.data<Index>() + at[0];
      const int64_t stride = loop.stride(0);
      const int64_t limit = size;
      int64_t* to = std::exchange(next, next + count);
      for (int64_t i = 0; i < count; ++i) to[i] = resolve_index(from[i * stride], limit);
    });
  });
}

Tensor element_origins(const Tensor& data, const Tensor& indices, int axis) {
  Strides strides = data.strides();
  strides[axis] = 0;
  return data.strided(indices.shape(), strides);
}

int64_t tuple_count(const Tensor& indices) { return element_count(indices.shape().slice(0, indices.rank() - 1)); }

void tuple_offsets(const Tensor& data, const Tensor& indices, int batch_rank, std::span<int64_t> offsets) {
  if (offsets.empty()) return;
  const Shape sizes = data.shape().slice(batch_rank, batch_rank + indices.dim(-1));
  const Strides strides = data.strides().slice(batch_rank);
  const int64_t batches = element_count(data.shape().slice(0, batch_rank));
  const int64_t per_batch = std::ssize(offsets) / batches;
  dispatch<kIndices>(indices.type(), [&]<class Index>() {
    for_ranges_cancellably(std::ssize(offsets), 4, [&](int64_t begin, int64_t end) {
      const Index* index = indices.data<Index>() + begin * sizes.size();
      for (int64_t batch = begin / per_batch; batch * per_batch < end; ++batch) {
        const int64_t origin = batch * (data.size() / batches);
        const int64_t first = std::max(begin, batch * per_batch);
        for (int64_t& offset : offsets.subspan(first, std::min(end, (batch + 1) * per_batch) - first)) {
          int64_t sum = origin;
          for (int axis = 0; axis < sizes.size(); ++axis) sum += resolve_index(*index++, sizes[axis]) * strides[axis];
          offset = sum;
        }
      }
    });
  });
}

}  // namespace ortolan::impl::cpu
