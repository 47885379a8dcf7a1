// ConvInteger, QLinearConv, and the fused forms of ops/layers.h. The weight and the attributes stay as ONNX has them.

#include "compute/copy/copy.h"
#include "cpu/quantized/int8_layer.h"
#include "cpu/support/window_attributes.h"
#include "memory/scratch.h"
#include "ops/layout.h"

namespace ortolan::impl::cpu {
namespace {

class Int8Conv final : public Kernel {
 public:
  Int8Conv(NodeInfo& node, Int8Layer::Inputs inputs, ops::Layout layout)
      : Kernel({.strided = {0}}), attributes_(node), layer_(node, inputs), layout_(layout) {}

  void infer(Inference& op) const override {
    expect_image(op, 0);
    const Dims dims =
        attributes_.output_dims(from_layout(layout_, op.input(0).dims), op.input(layer_.weight_input()).dims);
    layer_.infer(op, to_layout(layout_, dims), dims[1]);
  }

  void prepare(Preparation& op) override {
    const Constant* weight = op.constant(layer_.weight_input());
    if (weight != nullptr && weight->shape().size() > 2) layer_.prepare(op, matrix(weight->type(), weight->shape()));
  }

  void execute(Execution& op) const override {
    const Tensor input = ops::channels_last_view(op.input(0), layout_);
    const Tensor output = ops::channels_last_view(op.output(), layout_);
    const Scratch<std::byte> input_room(input.is_contiguous() ? 0 : input.byte_size());
    const Scratch<std::byte> output_room(output.is_contiguous() ? 0 : output.byte_size());
    const Tensor from(input.type(), input.shape(), input.is_contiguous() ? input.data() : input_room.data());
    const Tensor to(output.type(), output.shape(), output.is_contiguous() ? output.data() : output_room.data());
    if (!input.is_contiguous()) compute::copy(input, from, op.threads());
    const Tensor& weight = op.input(layer_.weight_input());
    const compute::Window window =
        attributes_.window.resolve(input.shape().slice(1, input.rank() - 1), weight.shape().slice(2));
    layer_.run(op, from, &window, matrix(weight.type(), weight.shape()), to);
    if (!output.is_contiguous()) {
      compute::copy(to.strided(ops::channels_first(to.shape()), ops::channels_first(to.strides())), op.output(),
                    op.threads());
    }
  }

  int64_t multiply_adds(const Execution& op) const override {
    return op.output().size() * element_count(op.input(layer_.weight_input()).shape().slice(1));
  }

 private:
  compute::StoredInt8Matrix matrix(ElementType type, const Shape& shape) const {
    return {type, shape[1], shape[0] / attributes_.groups, true, element_count(shape.slice(2)), attributes_.groups};
  }

  ConvolutionAttributes attributes_;
  Int8Layer layer_;
  ops::Layout layout_;
};

}  // namespace

void add_int8_conv_operators(Registry& registry) {
  using compute::kBytes;
  using enum Int8Layer::Inputs;
  using enum ops::Layout;
  registry
      .add("ConvInteger", since(10), {kBytes, kBytes, optional(like(0)), optional(like(1))},
           make<Int8Conv, Integer, ChannelsFirst>)
      .is(Windowed);
  registry
      .add("QLinearConv", since(10),
           {kBytes, kFloat32, like(0), kBytes, kFloat32, like(3), kFloat32, kBytes,
            optional(TypeSet(ElementType::Int32))},
           make<Int8Conv, Scaled, ChannelsFirst>)
      .is(Windowed);
  Int8Layer::add_fused(registry, "Int8Conv", make<Int8Conv, Fused, ChannelsFirst>);
  Int8Layer::add_fused(registry, "ChannelsLastInt8Conv", make<Int8Conv, Fused, ChannelsLast>);
}

}  // namespace ortolan::impl::cpu
