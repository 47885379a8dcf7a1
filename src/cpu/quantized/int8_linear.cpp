#include "cpu/linear/shape_rules.h"
#include "cpu/quantized/int8_layer.h"

namespace ortolan::impl::cpu {
namespace {

using ops::int8_input::kWeight;

/// A matrix of bytes applied to the last axis of `x`; see ops/layers.h.
class Int8Linear final : public Kernel {
 public:
  explicit Int8Linear(NodeInfo& node) : layer_(node, Int8Layer::Inputs::Fused), transposed_(node.flag("transposed")) {}

  void infer(Inference& op) const override {
    expect_an_axis(op, 0);
    op.expect_rank(kWeight, 2, transposed_ ? "[N, K]" : "[K, N]");
    check_depths(op, 0, -1, kWeight, transposed_ ? 1 : 0);
    Dims dims = op.input(0).dims;
    dims.back() = op.input(kWeight).dim(transposed_ ? 0 : 1);
    layer_.infer(op, dims, dims.back());
  }

  void prepare(Preparation& op) override {
    const Constant* weight = op.constant(kWeight);
    if (weight != nullptr && weight->shape().size() == 2) layer_.prepare(op, matrix(weight->type(), weight->shape()));
  }

  void execute(Execution& op) const override {
    const Tensor& weight = op.input(kWeight);
    layer_.run(op, op.input(0), nullptr, matrix(weight.type(), weight.shape()), op.output());
  }

  int64_t multiply_adds(const Execution& op) const override { return op.output().size() * op.input(0).dim(-1); }

 private:
  compute::StoredInt8Matrix matrix(ElementType type, const Shape& shape) const {
    return {type, shape[transposed_ ? 1 : 0], shape[transposed_ ? 0 : 1], transposed_};
  }

  Int8Layer layer_;
  bool transposed_;
};

}  // namespace

void add_int8_linear_operators(Registry& registry) { Int8Layer::add_fused(registry, "Int8Linear", make<Int8Linear>); }

}  // namespace ortolan::impl::cpu
