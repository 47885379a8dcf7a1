#include "cpu/search/search.h"

#include <utility>

namespace ortolan::impl::cpu {

using Family = LanguageModel::Family;

Search::Search(NodeInfo& node, Family usual_family, size_t first_option)
    : model(node, usual_family),
      end_of_text(read_token(node, "eos_token_id")),
      padding(read_token(node, "pad_token_id")),
      start_token(read_token(node, "decoder_start_token_id")),
      first_option_(first_option),
      no_repeat_ngram_size_(node.integer("no_repeat_ngram_size", 0)) {
  if (model.family == Family::Gpt) prompt_ = Ids;
  if (model.family == Family::Whisper && node.has_input(position_of(DecoderPrompt)))
    prompt_ = position_of(DecoderPrompt);
  if (!prompt_ && start_token < 0) invalid_graph("its decoder has no token to start with. Set decoder_start_token_id.");
}

int32_t Search::read_token(NodeInfo& node, std::string_view name) {
  const int64_t token = node.integer(name, -1);
  if (!std::in_range<int32_t>(token)) invalid_graph("{} is {}, which is no int32. Give a token's id.", name, token);
  return static_cast<int32_t>(token);
}

double Search::option(const Execution& op, size_t index, double fallback) {
  return op.has_input(index) ? op.input(index).number_at(0) : fallback;
}

Dim Search::infer_shared(const Inference& op) const {
  const Fact& ids = op.input(Ids);
  const bool is_audio = model.family == Family::Whisper;
  if (is_audio != kFloats.contains(ids.type)) {
    invalid_graph("input '{}' has type {}, but its model_type takes {}. Set 2 for Whisper, and for no other.",
                  op.input_name(Ids), ids.type, is_audio ? "floats" : "int32");
  }
  op.expect_rank(Ids, is_audio ? 3 : 2, is_audio ? "[batch, features, frames]" : "[batch, length]");
  const Dim batch = ids.dims[0];
  const auto expect = [&](Option which, const Dims& dims) {
    if (op.has_input(position_of(which))) op.expect_dims(position_of(which), dims);
  };
  expect(VocabularyMask, {model.vocabulary});
  expect(PrefixMask, {batch, model.vocabulary});
  if (!is_audio) expect(AttentionMask, ids.dims);
  if (is_audio) expect(DecoderPrompt, {batch, Dim::unknown()});
  for (const size_t index : {size_t{MinLength}, position_of(RepetitionPenalty)}) {
    if (op.has_input(index)) op.expect_one_element(index);
  }
  if (const Tensor* penalty = op.contents(position_of(RepetitionPenalty)); penalty && !(penalty->number_at(0) > 0)) {
    invalid_argument("repetition_penalty is {}. Give a positive number; 1 is no penalty.", penalty->number_at(0));
  }

  const Dim length = prompt_ ? op.input(*prompt_).dims[1] : 1;
  if (length.is(0)) invalid_argument("the prompt '{}' is empty. Give it at least one token.", op.input_name(*prompt_));
  if (known_at_most(op.integer(MaxLength), length)) {
    invalid_argument(
        "max_length is {}, which leaves no room after a prompt of length {}. It counts the prompt: raise it.",
        op.integer(MaxLength), length);
  }
  if (op.is_compiling()) model.infer_bodies(op);
  return length;
}

Generation Search::start(const Execution& op, int64_t beams) const {
  const Tensor& ids = op.input(Ids);
  const Tensor first_tokens = Tensor(ElementType::Int32, {}, &start_token).broadcast_to({ids.dim(0), 1});
  return {model,
          op,
          {.prompt = prompt_ ? op.input(*prompt_) : first_tokens,
           .source = model.encoder ? ids : Tensor(),
           .mask = op.optional_input(position_of(AttentionMask)),
           .beams = beams,
           .max_length = op.input(MaxLength).integer_at(0),
           .padding = padding}};
}

LogitsProcessor Search::logits_processor(const Execution& op) const {
  return {.end_of_text = end_of_text,
          .repetition_penalty = static_cast<float>(option(op, position_of(RepetitionPenalty), 1)),
          .no_repeat_ngram_size = no_repeat_ngram_size_,
          .vocabulary_mask = op.optional_input(position_of(VocabularyMask)),
          .prefix_mask = op.optional_input(position_of(PrefixMask)),
          .min_length = static_cast<int64_t>(option(op, MinLength, 0))};
}

}  // namespace ortolan::impl::cpu
