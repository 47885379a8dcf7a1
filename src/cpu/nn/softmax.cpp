#include "compute/reduce/softmax.h"

#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

using compute::SoftmaxForm;

class Softmax final : public Kernel {
 public:
  Softmax(NodeInfo& node, SoftmaxForm form)
      : Kernel({.overwrites = {0}, .computes_in_float32 = true}),
        form_(form),
        takes_trailing_axes_(node.opset() < 13),
        axis_(node.integer("axis", takes_trailing_axes_ ? 1 : -1)) {}

  void infer(Inference& op) const override {
    normalize_axis(axis_, op.input(0).rank());
    op.set_output(0, op.input(0).type, op.input(0).dims);
  }

  void execute(Execution& op) const override {
    const Tensor& x = op.input(0);
    const int axis = normalize_axis(axis_, x.rank());
    compute::softmax(x, axis, takes_trailing_axes_ ? x.rank() : axis + 1, form_, op.output(), op.threads());
  }

 private:
  SoftmaxForm form_;
  bool takes_trailing_axes_;
  int64_t axis_;
};

}  // namespace

void add_softmax_operators(Registry& registry) {
  registry.add("Softmax", since(1), {kFloats}, make<Softmax, SoftmaxForm::Probabilities>);
  registry.add("LogSoftmax", since(1), {kFloats}, make<Softmax, SoftmaxForm::Logarithms>);
}

}  // namespace ortolan::impl::cpu
