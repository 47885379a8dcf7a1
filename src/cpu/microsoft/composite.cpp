// Operators that are nothing but a few standard ones. Every plan replaces them with those (passes/lowering), so
// a row here only says what the operator takes.

#include "cpu/support/composite.h"

namespace ortolan::impl::cpu {
namespace {

std::unique_ptr<Kernel> without_attributes(NodeInfo& node) { return composite(node, {}); }

constexpr TypeSet kTypes = kFloat32 | kHalfFloats;
constexpr TypeSet kInt32 = ElementType::Int32;
constexpr Parameter kSame = like(0);
constexpr Parameter kOptional = optional(like(0));

void add_activations(Registry& registry) {
  registry.add(kMicrosoftDomain, "BiasGelu", since(1), {kFloats, kSame}, without_attributes);
  registry.add(kMicrosoftDomain, "FastGelu", since(1), {kFloats, kOptional}, without_attributes);
  registry.add(kMicrosoftDomain, "Gelu", since(1), {kFloats}, without_attributes);
  registry.add(kMicrosoftDomain, "QuickGelu", since(1), {kFloats},
               [](NodeInfo& node) { return composite(node, {"alpha"}); });
  registry.add(kMicrosoftDomain, "ScaledSiLU", since(1), {kTypes, optional(kTypes)},
               [](NodeInfo& node) { return composite(node, {"alpha"}); });
}

void add_gates(Registry& registry) {
  registry.add(kMicrosoftDomain, "GatedAdd", since(1), {kTypes, kSame, kSame, kOptional}, without_attributes);
  registry.add(kMicrosoftDomain, "GatedRMSNorm", since(1), {kTypes, kSame, kSame},
               [](NodeInfo& node) { return composite(node, {"activation", "epsilon"}); });
  registry.add(kMicrosoftDomain, "LinearAttentionGate", since(1), {kTypes, kFloat32, kFloat32, kOptional},
               without_attributes, 2);
}

void add_products(Registry& registry) {
  registry.add(
      kMicrosoftDomain, "CausalConvWithState", since(1), {kTypes, kSame, kOptional, kOptional},
      [](NodeInfo& node) {
        return composite(node,
                         {"activation", "channels_last", "dilation", "input_channel_offset", "input_channels", "ndim",
                          "state_channels_last", "state_length", "state_update_capacity", "state_window"});
      },
      3);
  registry.add(kMicrosoftDomain, "CDist", since(1), {kFloats, kSame},
               [](NodeInfo& node) { return composite(node, {"metric"}); });
  registry.add(kMicrosoftDomain, "FusedConv", since(1), {kFloats, kSame, kOptional, kOptional}, [](NodeInfo& node) {
    return composite(
        node, {"activation", "activation_params", "auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"});
  });
  registry.add(kMicrosoftDomain, "FusedGemm", since(1), {kFloats, kSame, kOptional}, [](NodeInfo& node) {
    return composite(node, {"activation", "activation_alpha", "activation_beta", "activation_gamma", "alpha", "beta",
                            "transA", "transB"});
  });
  registry.add(kMicrosoftDomain, "FusedMatMul", since(1), {kFloats, kSame}, [](NodeInfo& node) {
    return composite(node, {"alpha", "transA", "transB", "transBatchA", "transBatchB"});
  });
  registry.add(kMicrosoftDomain, "TransposeMatMul", since(1), {kFloats, kSame},
               [](NodeInfo& node) { return composite(node, {"alpha", "transA", "transB"}); });
  registry.add(kMicrosoftDomain, "WordConvEmbedding", since(1), {kInt32, kFloats, like(1), like(1)},
               [](NodeInfo& node) {
                 // These only repeat the sizes of the weights.
                 return composite(node, {"char_embedding_size", "conv_window_size", "embedding_size"});
               });
}

void add_normalizations(Registry& registry) {
  const KernelFactory with_epsilon = [](NodeInfo& node) { return composite(node, {"epsilon"}); };
  registry.add(kMicrosoftDomain, "SkipLayerNormalization", since(1), {kFloats, kSame, kSame, kOptional, kOptional},
               with_epsilon, 4);
  registry.add(kMicrosoftDomain, "SkipSimplifiedLayerNormalization", since(1), {kFloats, kSame, kSame, kOptional},
               with_epsilon, 4);
  // ONNX Runtime's tools write this one into the standard domain.
  registry.add(
      "SimplifiedLayerNormalization", since(1), {kFloats, kFloats},
      [](NodeInfo& node) { return composite(node, {"axis", "epsilon", "stash_type"}); }, 2);
  registry.add(
      kMicrosoftDomain, "EmbedLayerNormalization", since(1),
      {kInt32, kOptional, kTypes, like(2), optional(like(2)), like(2), like(2), kOptional, kOptional},
      [](NodeInfo& node) { return composite(node, {"epsilon", "mask_index_type"}); }, 3);
}

void add_attentions(Registry& registry) {
  constexpr Parameter kIntegerInput = optional(kInt32);
  registry.add(
      kMicrosoftDomain, "SparseAttention", since(1),
      {kTypes, kOptional, kOptional, kSame, kSame, kInt32, kInt32, kInt32, kInt32, kOptional, kOptional},
      [](NodeInfo& node) {
        return composite(
            node, {"do_rotary", "kv_num_heads", "num_heads", "rotary_interleaved", "scale", "sparse_block_size"});
      },
      outputs(3));
  registry.add(
      kMicrosoftDomain, "Attention", since(1),
      {kTypes, kSame, kOptional, kIntegerInput, kOptional, kOptional, kIntegerInput},
      [](NodeInfo& node) {
        return composite(node, {"do_rotary", "mask_filter_value", "num_heads", "past_present_share_buffer",
                                "qkv_hidden_sizes", "rotary_embedding_dim", "scale", "unidirectional"});
      },
      2);
  registry.add(
      kMicrosoftDomain, "MultiHeadAttention", since(1),
      {kTypes, kOptional, kOptional, kOptional, kIntegerInput, kOptional, kOptional, kOptional, kIntegerInput,
       kIntegerInput},
      [](NodeInfo& node) { return composite(node, {"mask_filter_value", "num_heads", "scale", "unidirectional"}); }, 4);
}

void add_hyper_connections(Registry& registry) {
  registry.add(kMicrosoftDomain, "BranchwiseRMSNorm", since(1), {kTypes, optional(kTypes)},
               [](NodeInfo& node) { return composite(node, {"epsilon", "num_branches"}); });
  registry.add(
      kMicrosoftDomain, "EngramGate", since(1), {kTypes, kSame, kSame, kSame, kSame, kOptional},
      [](NodeInfo& node) { return composite(node, {"epsilon"}); }, 2);
  registry.add(kMicrosoftDomain, "HyperConnectionPostMix", since(1), {kTypes, kSame, kTypes, optional(like(2))},
               [](NodeInfo& node) { return composite(node, {"num_branches"}); });
  registry.add(kMicrosoftDomain, "HyperConnectionPreMix", since(1), {kTypes, kTypes},
               [](NodeInfo& node) { return composite(node, {"num_branches", "reduction_scale"}); });
}

void add_group_router(Registry& registry) {
  registry.add(
      kMicrosoftDomain, "MoEGroupRouter", since(1), {kTypes, kFloat32, kOptional},
      [](NodeInfo& node) {
        return composite(node, {"group_topk", "n_group", "router_sentinel", "top_k", "topk_group"});
      },
      3);
}

void add_forerunners(Registry& registry) {
  registry.add(kMicrosoftDomain, "ConvTransposeWithDynamicPads", since(1), {kFloats, kSame, kInt64, kOptional},
               [](NodeInfo& node) {
                 return composite(node,
                                  {"auto_pad", "dilations", "group", "kernel_shape", "output_padding", "strides"});
               });
  registry.add(kMicrosoftDomain, "ExpandDims", since(1), {kAllTypes, kInt32}, without_attributes);
  registry.add(kMicrosoftDomain, "GatherND", since(1), {kAllTypes, kIndices}, without_attributes);
  registry.add(kMicrosoftDomain, "GridSample", since(1), {kFloats, kSame},
               [](NodeInfo& node) { return composite(node, {"align_corners", "mode", "padding_mode"}); });
  registry.add(kMicrosoftDomain, "Pad", since(1), {kFloats, kInt64, kOptional},
               [](NodeInfo& node) { return composite(node, {"mode"}); });
  registry.add(kMicrosoftDomain, "Range", since(1), {kNativeFloats | kIndices | ElementType::Int16, kSame, kOptional},
               without_attributes);
  registry.add(kMicrosoftDomain, "Trilu", since(1), {kAllTypes, optional(kInt64)},
               [](NodeInfo& node) { return composite(node, {"upper"}); });
  registry.add(kMicrosoftDomain, "Unique", since(1), {kNumbers | kBool | kString}, without_attributes, outputs(3));
}

}  // namespace

void add_composite_operators(Registry& registry) {
  add_activations(registry);
  add_gates(registry);
  add_products(registry);
  add_normalizations(registry);
  add_attentions(registry);
  add_hyper_connections(registry);
  add_group_router(registry);
  add_forerunners(registry);
}

}  // namespace ortolan::impl::cpu
