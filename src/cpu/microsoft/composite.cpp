// Operators that are nothing but a few standard ones. Every plan replaces them with those (passes/language/lower*), so
// a row here only says what the operator takes.

#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

class Composite final : public Kernel {
 public:
  void infer(Inference& /*op*/) const override {}

  void execute(Execution& /*op*/) const override {
    fail(ErrorCode::NotImplemented,
         "it runs as standard operators, for which the ranks of its inputs must be known when the model is loaded. Run "
         "it in a model that declares the shapes of its inputs; their sizes may be left open.");
  }
};

std::unique_ptr<Kernel> with_attributes(NodeInfo& node, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) node.ignore(name);
  return std::make_unique<Composite>();
}

constexpr TypeSet kTypes = kFloat32 | kHalfFloats;
constexpr TypeSet kInt32 = ElementType::Int32;
constexpr Parameter kSame = like(0);
constexpr Parameter kOptional = optional(like(0));

void add_activations(Registry& registry) {
  registry.add(kMicrosoftDomain, "BiasGelu", since(1), {kFloats, kSame}, make<Composite>);
  registry.add(kMicrosoftDomain, "FastGelu", since(1), {kFloats, kOptional}, make<Composite>);
  registry.add(kMicrosoftDomain, "Gelu", since(1), {kFloats}, make<Composite>);
  registry.add(kMicrosoftDomain, "QuickGelu", since(1), {kFloats},
               [](NodeInfo& node) { return with_attributes(node, {"alpha"}); });
}

void add_products(Registry& registry) {
  registry.add(kMicrosoftDomain, "FusedConv", since(1), {kFloats, kSame, kOptional, kOptional}, [](NodeInfo& node) {
    return with_attributes(
        node, {"activation", "activation_params", "auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"});
  });
  registry.add(kMicrosoftDomain, "FusedGemm", since(1), {kFloats, kSame, kOptional}, [](NodeInfo& node) {
    return with_attributes(node, {"activation", "activation_alpha", "activation_beta", "activation_gamma", "alpha",
                                  "beta", "transA", "transB"});
  });
  registry.add(kMicrosoftDomain, "FusedMatMul", since(1), {kFloats, kSame}, [](NodeInfo& node) {
    return with_attributes(node, {"alpha", "transA", "transB", "transBatchA", "transBatchB"});
  });
}

void add_normalizations(Registry& registry) {
  const KernelFactory with_epsilon = [](NodeInfo& node) { return with_attributes(node, {"epsilon"}); };
  registry.add(kMicrosoftDomain, "SkipLayerNormalization", since(1), {kTypes, kSame, kSame, kOptional, kOptional},
               with_epsilon, 4);
  registry.add(kMicrosoftDomain, "SkipSimplifiedLayerNormalization", since(1), {kTypes, kSame, kSame, kOptional},
               with_epsilon, 4);
  // ONNX Runtime's tools write this one into the standard domain.
  registry.add(
      "SimplifiedLayerNormalization", since(1), {kFloats, kFloats},
      [](NodeInfo& node) { return with_attributes(node, {"axis", "epsilon", "stash_type"}); }, 2);
  registry.add(
      kMicrosoftDomain, "EmbedLayerNormalization", since(1),
      {kInt32, kOptional, kTypes, like(2), optional(like(2)), like(2), like(2), kOptional, kOptional},
      [](NodeInfo& node) { return with_attributes(node, {"epsilon", "mask_index_type"}); }, 3);
}

void add_attentions(Registry& registry) {
  constexpr Parameter kIntegerInput = optional(kInt32);
  registry.add(
      kMicrosoftDomain, "Attention", since(1),
      {kTypes, kSame, kOptional, kIntegerInput, kOptional, kOptional, kIntegerInput},
      [](NodeInfo& node) {
        return with_attributes(node, {"do_rotary", "mask_filter_value", "num_heads", "past_present_share_buffer",
                                      "qkv_hidden_sizes", "rotary_embedding_dim", "scale", "unidirectional"});
      },
      2);
  registry.add(
      kMicrosoftDomain, "MultiHeadAttention", since(1),
      {kTypes, kOptional, kOptional, kOptional, kIntegerInput, kOptional, kOptional, kOptional, kIntegerInput,
       kIntegerInput},
      [](NodeInfo& node) { return with_attributes(node, {"mask_filter_value", "num_heads", "scale", "unidirectional"}); },
      4);
}

}  // namespace

void add_composite_operators(Registry& registry) {
  add_activations(registry);
  add_products(registry);
  add_normalizations(registry);
  add_attentions(registry);
}

}  // namespace ortolan::impl::cpu
