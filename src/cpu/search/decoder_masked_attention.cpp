#include "cpu/support/composite.h"

namespace ortolan::impl::cpu {

/// Every plan replaces it (passes/lowering/decoder_masked_attention.cpp).
void add_decoder_masked_attention_operators(Registry& registry) {
  constexpr Parameter kSame = optional(like(0));
  constexpr Parameter kWhole = optional(TypeSet(ElementType::Int32));
  registry.add(
      kMicrosoftDomain, "DecoderMaskedMultiHeadAttention", since(1),
      {kFloat32 | kHalfFloats, kSame, kSame, kWhole, kSame, kSame, kSame, kWhole, kWhole, kWhole, kSame},
      [](NodeInfo& node) {
        return composite(node, {"mask_filter_value", "num_heads", "output_qk", "past_present_share_buffer", "scale"});
      },
      4);
}

}  // namespace ortolan::impl::cpu
