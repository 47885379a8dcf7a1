#include "cpu/cpu_provider.h"

/// Declares and calls `add_<name>_operators(registry)`, which a source file defines.
#define ORTOLAN_OPERATORS(name)           \
  void add_##name##_operators(Registry&); \
  add_##name##_operators(registry)

#include "base/once.h"

namespace ortolan::impl::cpu {

void add_all_operators(Registry& registry) {
  // control/
  ORTOLAN_OPERATORS(identity);
  ORTOLAN_OPERATORS(if);
  ORTOLAN_OPERATORS(loop);
  ORTOLAN_OPERATORS(scan);
  ORTOLAN_OPERATORS(sequence);
  ORTOLAN_OPERATORS(sequence_map);
  ORTOLAN_OPERATORS(sequence_split);
  // fused/
  ORTOLAN_OPERATORS(dimensions);
  ORTOLAN_OPERATORS(packed_rows);
  ORTOLAN_OPERATORS(packed_gather);
  ORTOLAN_OPERATORS(embedding_bag);
  ORTOLAN_OPERATORS(expanded_depthwise);
  // generate/
  ORTOLAN_OPERATORS(constant_of_shape);
  ORTOLAN_OPERATORS(dropout);
  ORTOLAN_OPERATORS(one_hot);
  ORTOLAN_OPERATORS(random);
  ORTOLAN_OPERATORS(range);
  // linear/
  ORTOLAN_OPERATORS(det);
  ORTOLAN_OPERATORS(einsum);
  ORTOLAN_OPERATORS(grouped_matmul);
  ORTOLAN_OPERATORS(inverse);
  ORTOLAN_OPERATORS(linear);
  ORTOLAN_OPERATORS(matmul);
  // math/
  ORTOLAN_OPERATORS(activation);
  ORTOLAN_OPERATORS(arithmetic);
  ORTOLAN_OPERATORS(classify);
  ORTOLAN_OPERATORS(clip);
  ORTOLAN_OPERATORS(comparison);
  ORTOLAN_OPERATORS(division);
  ORTOLAN_OPERATORS(function);
  ORTOLAN_OPERATORS(fused_elementwise);
  ORTOLAN_OPERATORS(logic);
  ORTOLAN_OPERATORS(pow);
  ORTOLAN_OPERATORS(where);
  // microsoft/
  ORTOLAN_OPERATORS(composite);
  ORTOLAN_OPERATORS(gather_block_quantized);
  ORTOLAN_OPERATORS(matmul_bnb4);
  ORTOLAN_OPERATORS(mixture_of_experts);
  ORTOLAN_OPERATORS(murmur_hash);
  ORTOLAN_OPERATORS(ngram_hash);
  ORTOLAN_OPERATORS(retired);
  // ml/
  ORTOLAN_OPERATORS(columns);
  ORTOLAN_OPERATORS(encoders);
  ORTOLAN_OPERATORS(linear_model);
  ORTOLAN_OPERATORS(maps);
  ORTOLAN_OPERATORS(preprocessing);
  ORTOLAN_OPERATORS(svm);
  ORTOLAN_OPERATORS(tree_ensemble);
  // movement/
  ORTOLAN_OPERATORS(cast);
  ORTOLAN_OPERATORS(concat);
  ORTOLAN_OPERATORS(depth_to_space);
  ORTOLAN_OPERATORS(expand);
  ORTOLAN_OPERATORS(gather);
  ORTOLAN_OPERATORS(pack);
  ORTOLAN_OPERATORS(pad);
  ORTOLAN_OPERATORS(reshape);
  ORTOLAN_OPERATORS(reverse_sequence);
  ORTOLAN_OPERATORS(scatter);
  ORTOLAN_OPERATORS(select);
  ORTOLAN_OPERATORS(shape);
  ORTOLAN_OPERATORS(slice);
  ORTOLAN_OPERATORS(split);
  ORTOLAN_OPERATORS(squeeze);
  ORTOLAN_OPERATORS(transpose);
  ORTOLAN_OPERATORS(trilu);
  ORTOLAN_OPERATORS(unfold);
  ORTOLAN_OPERATORS(unique);
  // nn/
  ORTOLAN_OPERATORS(attention);
  ORTOLAN_OPERATORS(causal_conv);
  ORTOLAN_OPERATORS(flex_attention);
  ORTOLAN_OPERATORS(fused_attention);
  ORTOLAN_OPERATORS(gated_delta_net);
  ORTOLAN_OPERATORS(group_query_attention);
  ORTOLAN_OPERATORS(layer_normalization);
  ORTOLAN_OPERATORS(linear_attention);
  ORTOLAN_OPERATORS(loss);
  ORTOLAN_OPERATORS(multimodal_rotary_embedding);
  ORTOLAN_OPERATORS(normalization);
  ORTOLAN_OPERATORS(rotary_embedding);
  ORTOLAN_OPERATORS(softmax);
  // quantized/
  ORTOLAN_OPERATORS(dequantize_packed);
  ORTOLAN_OPERATORS(dynamic_quantize);
  ORTOLAN_OPERATORS(int8_conv);
  ORTOLAN_OPERATORS(int8_elementwise);
  ORTOLAN_OPERATORS(matmul_integer);
  ORTOLAN_OPERATORS(quantize_linear);
  ORTOLAN_OPERATORS(quantized_composite);
  // recurrent/
  ORTOLAN_OPERATORS(attention_lstm);
  ORTOLAN_OPERATORS(float_layer);
  ORTOLAN_OPERATORS(quantized_lstm);
  // reduce/
  ORTOLAN_OPERATORS(arg_extremum);
  ORTOLAN_OPERATORS(cumulative);
  ORTOLAN_OPERATORS(reduction);
  ORTOLAN_OPERATORS(top_k);
  // search/
  ORTOLAN_OPERATORS(beam_search);
  ORTOLAN_OPERATORS(decoder_masked_attention);
  ORTOLAN_OPERATORS(greedy_search);
  ORTOLAN_OPERATORS(ngram);
  // signal/
  ORTOLAN_OPERATORS(fourier);
  ORTOLAN_OPERATORS(filter_design);
  ORTOLAN_OPERATORS(time_warping);
  // text/
  ORTOLAN_OPERATORS(string_normalizer);
  ORTOLAN_OPERATORS(strings);
  ORTOLAN_OPERATORS(tf_idf);
  ORTOLAN_OPERATORS(tokenizer);
  // vision/
  ORTOLAN_OPERATORS(batch_normalization);
  ORTOLAN_OPERATORS(conv);
  ORTOLAN_OPERATORS(deform_conv);
  ORTOLAN_OPERATORS(grid_sample);
  ORTOLAN_OPERATORS(group_moments);
  ORTOLAN_OPERATORS(non_max_suppression);
  ORTOLAN_OPERATORS(pool);
  ORTOLAN_OPERATORS(resize);
  ORTOLAN_OPERATORS(roi);
  ORTOLAN_OPERATORS(unpool);
}

namespace {

class CpuProvider final : public ExecutionProvider {
 public:
  CpuProvider() { add_all_operators(registry_); }

  std::string_view name() const override { return "CPUExecutionProvider"; }
  const Registry& registry() const override { return registry_; }
  bool runs_at_load() const override { return true; }

 private:
  Registry registry_;
};

}  // namespace

const ExecutionProvider& provider() {
  return once([] { return CpuProvider(); });
}

}  // namespace ortolan::impl::cpu
