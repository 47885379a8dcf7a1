#include "compute/reduce/softmax.h"

#include "ops/softmax_axes.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

using compute::SoftmaxForm;

class Softmax final : public Kernel {
 public:
  Softmax(NodeInfo& node, SoftmaxForm form)
      : Kernel({.overwrites = {0}, .computes_in_float32 = true}), form_(form), axes_(node) {}

  void infer(Inference& op) const override {
    axes_.begin(op.input(0).rank());
    op.set_output(0, op.input(0).type, op.input(0).dims);
  }

  void execute(Execution& op) const override {
    const Tensor& x = op.input(0);
    compute::softmax(x, axes_.begin(x.rank()), axes_.end(x.rank()), form_, op.output(), op.threads());
  }

 private:
  SoftmaxForm form_;
  ops::SoftmaxAxes axes_;
};

}  // namespace

void add_softmax_operators(Registry& registry) {
  registry.add("Softmax", since(1), {kFloats}, make<Softmax, SoftmaxForm::Probabilities>).is(Normalizes);
  registry.add("LogSoftmax", since(1), {kFloats}, make<Softmax, SoftmaxForm::Logarithms>).is(Normalizes);
}

}  // namespace ortolan::impl::cpu
