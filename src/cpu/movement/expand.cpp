#include "compute/copy/copy.h"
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

  /// The input goes into the output's corner, which is then repeated along one axis after another, innermost first, so
  /// that most is copied in long runs.
  void execute(Execution& op) const override {
    const Tensor& output = op.output();
    Shape done = op.input(0).shape();
    compute::copy(op.input(0), output.strided(done, output.strides()), op.threads());
    for (int axis = output.rank() - 1; axis >= 0; --axis) {
      if (done[axis] == output.dim(axis)) continue;
      const int64_t period = done[axis] * output.stride(axis);
      const Shape shape = Shape{output.dim(axis) / done[axis] - 1} + done;
      const Tensor repeats = output.strided(shape, Strides{period} + output.strides(), period);
      compute::copy(output.strided(done, output.strides()), repeats, op.threads());
      done[axis] = output.dim(axis);
    }
  }
};

}  // namespace

void add_expand_operators(Registry& registry) {
  registry.add("Expand", since(8), {kAllTypes, kInt64}, make<Expand>);
  registry.add("Tile", since(6), {kAllTypes, kInt64}, make<Tile>);
}

}  // namespace ortolan::impl::cpu
