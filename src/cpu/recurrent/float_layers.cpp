// RNN, GRU and LSTM.

#include "cpu/linear/weights.h"
#include "cpu/recurrent/layer.h"
#include "ops/layers.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

using namespace recurrent_input;

template <class T>
auto products_with(const Weights& weights, const Tensor& input, int64_t parts) {
  return [&weights, &input, parts](const GateProduct<T>& product) {
    weights.multiply(input, product.matrix, parts, product.rows, product.a, product.bias, product.c, product.threads,
                     product.step);
  };
}

class FloatLayer final : public Kernel {
 public:
  FloatLayer(NodeInfo& node, CellKind kind)
      : Kernel({.computes_in_float32 = true}),
        layer_(node, kind, RecurrentLayer::WeightOrder::GatesFirst),
        projection_(true, node.integer(ops::kIntegerBits, 0)),
        recurrence_(projection_) {}

  void infer(Inference& op) const override { layer_.infer(op); }

  void prepare(Preparation& op) override {
    projection_.prepare(op, kW, 3);
    recurrence_.prepare(op, kR, 3, layer_.cell().parts());
  }

  void execute(Execution& op) const override {
    const ElementType type = op.input(kX).type();
    const int64_t parts = layer_.cell().parts();
    std::optional<Weights> packed_now;
    if (!recurrence_.is_packed() && type == ElementType::Float32 && layer_.steps(op) > 2) {
      packed_now.emplace(recurrence_).pack(op.input(kR), parts);
    }
    dispatch<kNativeFloats>(type, [&]<class T>() {
      layer_.run<T>(op, products_with<T>(projection_, op.input(kW), 1),
                    products_with<T>(packed_now ? *packed_now : recurrence_, op.input(kR), parts));
    });
  }

  int64_t multiply_adds(const Execution& op) const override { return RecurrentLayer::multiply_adds(op); }

 private:
  RecurrentLayer layer_;
  Weights projection_;
  Weights recurrence_;
};

}  // namespace

void add_float_layer_operators(Registry& registry) {
  constexpr Parameter kOptional = optional(like(0));
  constexpr Parameter kInt32 = optional(TypeSet(ElementType::Int32));
  registry
      .add("RNN", since(1), {kFloats, like(0), like(0), kOptional, kInt32, kOptional}, make<FloatLayer, CellKind::Rnn>,
           2)
      .is(SumsProducts);
  registry
      .add("GRU", since(1), {kFloats, like(0), like(0), kOptional, kInt32, kOptional}, make<FloatLayer, CellKind::Gru>,
           2)
      .is(SumsProducts);
  registry
      .add("LSTM", since(1), {kFloats, like(0), like(0), kOptional, kInt32, kOptional, kOptional, kOptional},
           make<FloatLayer, CellKind::Lstm>, 3)
      .is(SumsProducts);
}

}  // namespace ortolan::impl::cpu
