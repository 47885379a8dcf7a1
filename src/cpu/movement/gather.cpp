#include <algorithm>

#include "base/scratch.h"
#include "compute/copy.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"
#include "tensor/strided_loop.h"

namespace ortolan::impl::cpu {
namespace {

/// Calls `visit(position, index)` for each element of `indices`, in row-major order.
template <class Visit>
void for_each_index(const Tensor& indices, Visit visit) {
  const StridedLoop loop(indices.shape(), {&indices});
  int64_t position = 0;
  dispatch<kIndices>(indices.type(), [&]<class Index>() {
    loop.for_each_run(0, loop.size(), [&](const StridedLoop::Offsets& at, int64_t count) {
      const Index* run = indices.data<Index>() + at[0];
      for (int64_t i = 0; i < count; ++i) visit(position++, int64_t{run[i * loop.stride(0)]});
    });
  });
}

/// Copies rows of `row` contiguous elements: for each of the outer positions, those at `offsets`.
template <class T>
void gather_rows(const Tensor& outer, std::span<const int64_t> offsets, int64_t row, T* to, const Threads& threads) {
  const StridedLoop loop(outer.shape(), {&outer});
  const int64_t count = std::ssize(offsets);
  parallel_for(threads, loop.size() * count, row + 4, [&](int64_t begin, int64_t end) {
    loop.for_each_run(begin / count, ceil_div(end, count), [&](const StridedLoop::Offsets& at, int64_t run) {
      for (const T* from = outer.data<T>() + at[0]; run > 0; --run, from += loop.stride(0)) {
        const int64_t first = begin % count;
        const int64_t last = std::min(count, first + end - begin);
        T* next = to + begin * row;
        if (row == 1) {
          for (int64_t i = first; i < last; ++i) *next++ = from[offsets[i]];
        } else {
          for (int64_t i = first; i < last; ++i) next = std::copy_n(from + offsets[i], row, next);
        }
        begin += last - first;
      }
    });
  });
}

class Gather final : public Kernel {
 public:
  explicit Gather(NodeInfo& node) : Kernel({.strided = {0, 1}, .moves = {0}}), axis_(node.integer("axis", 0)) {}

  void infer(Inference& op) const override {
    const Fact& data = op.input(0);
    const int axis = normalize_axis(axis_, data.rank());
    if (const Tensor* indices = op.contents(1); indices != nullptr && data.dims[axis].is_constant()) {
      check_indices(*indices, axis, data.dims[axis].value(), op);
    }
    op.set_output(0, data.type, data.dims.slice(0, axis) + op.input(1).dims + data.dims.slice(axis + 1));
  }

  void execute(Execution& op) const override {
    const Tensor& data = op.input(0);
    const int axis = normalize_axis(axis_, data.rank());
    const Scratch<int64_t> indices(op.input(1).size());
    for_each_index(op.input(1), [&](int64_t position, int64_t index) {
      indices[position] = index < 0 ? index + data.dim(axis) : index;
    });

    const Tensor row = data.strided(data.shape().slice(axis + 1), data.strides().slice(axis + 1));
    if (!row.is_contiguous()) {
      Shape shape = data.shape();
      shape[axis] = indices.size();
      const Tensor output = op.output().reshaped(shape);
      for (int64_t i = 0; i < indices.size(); ++i) {
        compute::copy(data.selected(axis, indices[i]), output.selected(axis, i), op.threads());
      }
      return;
    }
    for (int64_t& index : indices) index *= data.stride(axis);
    const Tensor outer = data.strided(data.shape().slice(0, axis), data.strides().slice(0, axis));
    dispatch_by_size(data.type(), [&]<class T>() {
      gather_rows(outer, indices.span(), row.size(), op.output().mutable_data<T>(), op.threads());
    });
  }

 private:
  static void check_indices(const Tensor& indices, int axis, int64_t size, const Inference& op) {
    for_each_index(indices, [&](int64_t position, int64_t index) {
      if (index >= -size && index < size) return;
      invalid_argument(
          "index {} at {}{} is outside axis {} of '{}' (size {}). Valid indices are {}..{}; if they are token ids, "
          "check that the tokenizer belongs to this model.",
          index, op.input_name(1), unravel(position, indices.shape()), axis, op.input_name(0), size, -size, size - 1);
    });
  }

  int64_t axis_;
};

}  // namespace

void add_gather_operators(Registry& registry) { registry.add("Gather", since(1), {kAllTypes, kIndices}, make<Gather>); }

}  // namespace ortolan::impl::cpu
