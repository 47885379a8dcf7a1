#pragma once

#include "cpu/search/logits_processor.h"

namespace ortolan::impl::cpu {

/// What the operators that generate text share: the model, the prompt, and the rules for the scores.
class Search : public Kernel {
 protected:
  enum Input : uint8_t { Ids, MaxLength, MinLength };

  /// The node's inputs from `first_option` on are repetition_penalty, vocab_mask, prefix_vocab_mask and attention_mask.
  Search(NodeInfo& node, LanguageModel::Family usual_family, size_t first_option);

  /// An attribute that names a token; -1, which names none, if it is absent.
  static int32_t read_token(NodeInfo& node, std::string_view name);
  /// The one element of an input that may be absent.
  static double option(const Execution& op, size_t index, double fallback);

  /// Checks the shared inputs and infers the bodies. Gives the length of the prompt.
  Dim infer_shared(const Inference& op) const;

  Generation start(const Execution& op, int64_t beams) const;
  LogitsProcessor logits_processor(const Execution& op) const;

  LanguageModel model;
  int32_t end_of_text;
  int32_t padding;
  /// Of a model with an encoder: the token that its decoder starts with, unless the node is given a prompt.
  int32_t start_token;

 private:
  enum Option : uint8_t { RepetitionPenalty, VocabularyMask, PrefixMask, AttentionMask, DecoderPrompt };

  size_t position_of(Option which) const { return first_option_ + which; }

  size_t first_option_;
  int64_t no_repeat_ngram_size_;
  /// The input that the sequences start with, if not `start_token`.
  std::optional<size_t> prompt_;
};

}  // namespace ortolan::impl::cpu
