#include "cpu/support/view_kernel.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

class Transpose final : public ViewKernel {
 public:
  explicit Transpose(NodeInfo& node) {
    const Axes given(node.integers("perm"));
    order_ = normalize_axes(given, given.size());
  }

  void infer(Inference& op) const override {
    const Fact& data = op.input(0);
    if (!order_.empty() && order_.size() != data.rank()) {
      invalid_argument("perm {} does not suit '{}', whose shape is {}. It must name each of the {} axes once.", order_,
                       op.input_name(0), data.dims, data.rank());
    }
    Dims dims;
    for (const int64_t axis : order(data.rank())) dims.push_back(data.dims[axis]);
    op.set_output(0, data.type, dims);
  }

  std::optional<Tensor> view(const Execution& op, size_t /*output*/, const Shape& /*shape*/) const override {
    return op.input(0).permuted(order(op.input(0).rank()));
  }

 private:
  Axes order(int rank) const {
    if (!order_.empty()) return order_;
    Axes reversed;
    for (int axis = rank - 1; axis >= 0; --axis) reversed.push_back(axis);
    return reversed;
  }

  Axes order_;
};

}  // namespace

void add_transpose_operators(Registry& registry) {
  registry.add("Transpose", since(1), {kAllTypes}, make<Transpose>).is(Permutes);
}

}  // namespace ortolan::impl::cpu
