#include "cpu/support/view_kernel.h"
#include "provider/attribute_checks.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

/// PyTorch's `Tensor.unfold`: the axis then counts windows, and a new last one runs along each window.
class UnfoldTensor final : public ViewKernel {
 public:
  explicit UnfoldTensor(NodeInfo& node)
      : axis_(node.integer("dim", -1)),
        size_(read_at_least(node, "size", 1)),
        step_(read_at_least(node, "step", 1, 1)) {}

  void infer(Inference& op) const override {
    Dims dims = op.input(0).dims;
    Dim& length = dims[normalize_axis(axis_, dims.size())];
    if (known_less(length, size_)) {
      invalid_argument("axis {} of '{}' has size {}, which holds no window of {}. Pad it, or lower the window's size.",
                       axis_, op.input_name(0), length, size_);
    }
    length = floor_div(length - size_, step_) + 1;
    op.set_output(0, op.input(0).type, dims + Dims{size_});
  }

  std::optional<Tensor> view(const Execution& op, size_t /*output*/, const Shape& shape) const override {
    const Tensor& data = op.input(0);
    const int axis = normalize_axis(axis_, data.rank());
    Strides strides = data.strides() + Strides{data.stride(axis)};
    if (shape[axis] > 1) strides[axis] *= step_;
    return data.strided(shape, strides);
  }

 private:
  int64_t axis_;
  int64_t size_;
  int64_t step_;
};

}  // namespace

void add_unfold_operators(Registry& registry) {
  registry.add(kMicrosoftDomain, "UnfoldTensor", since(1), {kAllTypes}, make<UnfoldTensor>).is(Selects);
}

}  // namespace ortolan::impl::cpu
