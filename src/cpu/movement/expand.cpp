#include "compute/copy.h"
#include "cpu/movement/integer_list.h"
#include "cpu/support/view_kernel.h"

namespace ortolan::impl::cpu {
namespace {

class Expand final : public ViewKernel {
 public:
  void infer(Inference& op) const override {
    const std::optional<Dims> sizes = read_sizes(op, 1);
    if (sizes) op.set_output(0, op.input(0).type, broadcast(op.input(0).dims, *sizes));
  }

  std::optional<Tensor> view(const Execution& op, size_t /*output*/, const Shape& shape) const override {
    return op.input(0).broadcast_to(shape);
  }
};

class Tile final : public Kernel {
 public:
  Tile() : Kernel({.strided = {0}, .moves = {0}}) {}

  void infer(Inference& op) const override {
    const Fact& data = op.input(0);
    const Dims repeats = read_sizes(op, 1).value_or(Dims::filled(data.rank(), Dim::unknown()));
    if (repeats.size() != data.rank()) {
      invalid_argument("the repeats {} do not suit '{}', whose shape is {}. Give one for each of the {} axes.", repeats,
                       op.input_name(0), data.dims, data.rank());
    }
    Dims dims = data.dims;
    for (int axis = 0; axis < data.rank(); ++axis) dims[axis] = dims[axis] * repeats[axis];
    op.set_output(0, data.type, dims);
  }

  /// Each axis of the output is two: the repeats, along which the input stands still, and the input's own.
  void execute(Execution& op) const override {
    const Tensor& data = op.input(0);
    Shape shape;
    Strides strides;
    const auto add_axis = [&](int64_t size, int64_t stride) {
      if (size == 1) return;
      shape.push_back(size);
      strides.push_back(stride);
    };
    for (int axis = 0; axis < data.rank(); ++axis) {
      add_axis(op.input(1).data<int64_t>()[axis], 0);
      add_axis(data.dim(axis), data.stride(axis));
    }
    compute::copy(data.strided(shape, strides), op.output().reshaped(shape), op.threads());
  }
};

}  // namespace

void add_expand_operators(Registry& registry) {
  registry.add("Expand", since(8), {kAllTypes, kInt64}, make<Expand>);
  registry.add("Tile", since(6), {kAllTypes, kInt64}, make<Tile>);
}

}  // namespace ortolan::impl::cpu
