// The quantized composites of com.microsoft. Every plan replaces them with standard ones (passes/lowering),
// so a row here only says what the operator takes.

#include "cpu/support/composite.h"
#include "compute/convert/quantize.h"

namespace ortolan::impl::cpu {
namespace {

std::unique_ptr<Kernel> plain(NodeInfo& node) { return composite(node, {}); }

using compute::kBytes;
constexpr Parameter kScale = kFloat32;
constexpr Parameter kZero = optional(like(0));
constexpr Parameter kOptionalFloats = optional(kFloat32);
constexpr Parameter kOptionalInt32 = optional(TypeSet(ElementType::Int32));

void add_products(Registry& registry) {
  constexpr TypeSet kReals = kFloat32 | ElementType::Float16;
  registry.add(kMicrosoftDomain, "DynamicQuantizeMatMul", since(1),
               {kFloat32, kBytes, kScale, optional(like(1)), kOptionalFloats}, plain);
  registry.add(kMicrosoftDomain, "MatMulFpQ4", since(1), {kFloat32, TypeSet(ElementType::UInt8), kInt64},
               [](NodeInfo& node) { return composite(node, {"blk_quant_type"}); });
  registry.add(kMicrosoftDomain, "MatMulInteger16", since(1), {TypeSet(ElementType::Int16), like(0)}, plain);
  registry.add(kMicrosoftDomain, "MatMulIntegerToFloat", since(1),
               {kBytes, kBytes, kReals, like(2), kZero, optional(like(1)), optional(like(2))}, plain);
  registry.add(
      kMicrosoftDomain, "QAttention", since(1),
      {kBytes, kBytes, kReals, like(2), like(2), kOptionalInt32, kZero, optional(like(1)), optional(like(2))},
      [](NodeInfo& node) {
        return composite(node, {"do_rotary", "mask_filter_value", "num_heads", "past_present_share_buffer", "scale",
                                "unidirectional"});
      },
      2);
  registry.add(kMicrosoftDomain, "QGemm", since(1),
               {kBytes, kScale, like(0), kBytes, kScale, like(3), kOptionalInt32, kOptionalFloats, optional(kBytes)},
               [](NodeInfo& node) { return composite(node, {"alpha", "transA", "transB"}); });
}

void add_embedding(Registry& registry) {
  constexpr Parameter kOptionalBytes = optional(like(2));
  registry.add(
      kMicrosoftDomain, "QEmbedLayerNormalization", since(1),
      {TypeSet(ElementType::Int32), kOptionalInt32, kBytes, like(2), kOptionalBytes, like(2), like(2), kOptionalInt32,
       kScale, kScale, kOptionalFloats, kScale, kScale, like(2), like(2), kOptionalBytes, like(2), like(2)},
      [](NodeInfo& node) { return composite(node, {"epsilon", "mask_index_type"}); }, 2);
}

/// ONNX Runtime's optimiser writes these to keep the channels of images last.
void add_image_layers(Registry& registry) {
  registry.add(kMicrosoftDomain, "NhwcMaxPool", since(1), {kBytes}, [](NodeInfo& node) {
    return composite(node, {"auto_pad", "ceil_mode", "dilations", "kernel_shape", "pads", "strides"});
  });
  registry.add(kMicrosoftDomain, "QLinearConv", since(1),
               {kBytes, kScale, like(0), kBytes, kScale, like(3), kScale, kBytes, kOptionalInt32}, [](NodeInfo& node) {
                 return composite(
                     node, {"auto_pad", "channels_last", "dilations", "group", "kernel_shape", "pads", "strides"});
               });
}

void add_qlinear_family(Registry& registry) {
  const auto add_unary = [&](std::string_view name, KernelFactory create) {
    registry.add(kMicrosoftDomain, name, since(1), {kBytes, kScale, kZero, kScale, kZero}, create);
  };
  add_unary("QLinearAveragePool", [](NodeInfo& node) {
    return composite(
        node, {"auto_pad", "ceil_mode", "channels_last", "count_include_pad", "kernel_shape", "pads", "strides"});
  });
  add_unary("QLinearGlobalAveragePool", [](NodeInfo& node) { return composite(node, {"channels_last"}); });
  add_unary("QLinearLeakyRelu", [](NodeInfo& node) { return composite(node, {"alpha"}); });
  add_unary("QLinearReduceMean", [](NodeInfo& node) { return composite(node, {"axes", "keepdims"}); });
  add_unary("QLinearSigmoid", plain);
  add_unary("QLinearSoftmax", [](NodeInfo& node) { return composite(node, {"axis", "opset"}); });
  for (const char* name : {"QLinearAdd", "QLinearMul"}) {
    registry.add(kMicrosoftDomain, name, since(1), {kBytes, kScale, kZero, like(0), kScale, kZero, kScale, kZero},
                 plain);
  }
  registry.add(kMicrosoftDomain, "QLinearWhere", since(1),
               {kBool, kBytes, kScale, like(1), like(1), kScale, like(1), kScale, like(1)}, plain);
  registry.add(kMicrosoftDomain, "QLinearConcat", since(1),
               {kScale, kBytes, like(1), kScale, like(1), repeated(kBytes | kFloat32)},
               [](NodeInfo& node) { return composite(node, {"axis"}); });
}

}  // namespace

void add_quantized_composite_operators(Registry& registry) {
  add_products(registry);
  add_embedding(registry);
  add_image_layers(registry);
  add_qlinear_family(registry);
}

}  // namespace ortolan::impl::cpu
